#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/text.h"

namespace gpunode {

// A node's state in slurmctld.
struct SlurmNode {
  std::string name;
  Strings states;  // "IDLE", "DRAIN"
  std::string reason;
  std::optional<int64_t> reason_time;
  bool has_gpus = false;

  [[nodiscard]] bool is_out_of_service() const;
};

// Slurm's own client, run by its path and never through a shell.
struct Scontrol {
  static constexpr std::chrono::seconds kPatience{6};

  std::string program;
  std::string slurm_conf;  // for a hook that is given no SLURM_CONF
  std::string node;

  [[nodiscard]] Result<SlurmNode> show() const;
  [[nodiscard]] Result<std::vector<SlurmNode>> show_all() const;
  [[nodiscard]] Result<void> drain(const std::string& reason) const;
  // Only lifts the drain. State=RESUME would also cancel a reboot, or bring back a node that is down.
  [[nodiscard]] Result<void> undrain() const;
  [[nodiscard]] Result<void> resume() const;
  // Once its jobs have ended. The node comes back as down, so that it takes no job untested.
  [[nodiscard]] Result<void> reboot(const std::string& reason) const;
};

// Hooks have no PATH, so the usual directories are searched as well. "" if there is none.
std::string find_scontrol(std::string_view search_path);

// False for a list of names or ALL, which would make scontrol act on many nodes.
bool is_one_slurm_name(std::string_view name);

}  // namespace gpunode
