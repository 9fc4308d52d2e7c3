#pragma once

#include <map>
#include <optional>
#include <string>

#include "host/process.h"
#include "runtimes/container.h"

namespace gpunode {

// Finds the owners of a few processes without listing all containers or processes.
class OwnerLookup {
 public:
  explicit OwnerLookup(const Host& host);

  // Only `owner` is filled in, unless the process is in a container whose engine describes it.
  Container find(const Process& process);

 private:
  std::optional<Container> from_engine(const std::string& id, const Process& process);
  std::optional<Container> from_log_names(const std::string& id);
  [[nodiscard]] std::string job_of_sluid(const Process& process) const;

  const Host* host_;
  Strings task_directories_, storage_directories_;
  std::string docker_data_;
  std::optional<Strings> log_names_;
  std::map<std::string, std::optional<Container>> known_;
};

}  // namespace gpunode
