#pragma once

#include <optional>
#include <string>
#include <vector>

#include "configure/diff.h"
#include "runtimes/engine.h"

// Registers the nvidia handler with a container engine, and undoes that.
namespace gpunode {

// Every path is the node's own.
struct ConfigureRequest {
  EngineKind runtime = EngineKind::containerd;
  std::string config;   // "" for the file that the daemon reads
  std::string drop_in;  // CRI-O and containerd 2: the file to put the handler in
  std::string name = "nvidia";
  std::string binary;  // "" for gpunode-runtime
  bool adds_handler = true, as_default = false, enables_cdi = false, undoes = false;
};

struct ProgramLink {
  std::string path, target;
};

struct Plan {
  Engine engine;
  std::string binary;
  bool binary_is_there = false;     // once the plan is carried out
  std::optional<ProgramLink> link;  // makes `binary`
  std::vector<FileEdit> edits;      // only files that change
  Strings notes, warnings;
  std::string backup_directory;
  bool undoes = false;
  std::string restart_hazard;  // why the daemon may refuse its files, once the plan is carried out

  [[nodiscard]] bool changes_anything() const { return link || !edits.empty(); }
  // Whether the daemon started before this plan's edits, or before those of an earlier run.
  [[nodiscard]] bool needs_restart() const;
};

// Writes nothing.
[[nodiscard]] Result<Plan> plan_configuration(const Host& host, const ConfigureRequest& request);
// Changes all the plan's files, or none. Hold lock_node() from before the plan is made.
[[nodiscard]] Result<void> carry_out(const Host& host, const Plan& plan);

// Plans, and unless it is a dry run, carries the plan out under the node's lock.
[[nodiscard]] Result<Plan> configure_runtime(const Host& host, const ConfigureRequest& request, bool dry_run);

}  // namespace gpunode
