#pragma once

#include <map>
#include <set>
#include <string>

#include "metrics/node_state.h"
#include "metrics/settings.h"

namespace gpunode {

// Finds what is worth a line in the log: each trouble when it begins and ends, and each missing field once.
class Chronicle {
 public:
  Strings news(const NodeState& node, const MetricsSettings& settings);

 private:
  void note(const std::string& subject, const std::string& trouble, Strings& lines);
  void note_choice(const NodeState& node, const DeviceChoice& devices, Strings& lines);
  void note_missing_fields(const GpuReading& reading, const MetricsSettings& settings, Strings& lines);

  std::map<std::string, std::string> troubles_;
  std::set<std::string> missing_fields_;
  int64_t worker_failures_ = 0;
};

}  // namespace gpunode
