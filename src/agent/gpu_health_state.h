#pragma once

#include <map>
#include <string>

#include "agent/agent_mode.h"
#include "agent/scan/node_scan.h"

namespace gpunode {

struct Withdrawal {
  Notice cause;
  int64_t clean_scans = 0;  // in a row, since the fault was last found
  GPUNODE_FIELDS_AS("cause, clean_surveys", cause, clean_scans)
};

struct NamedConfig {
  std::string name, text;  // no name stands for the configuration that the flags give
  bool operator==(const NamedConfig&) const = default;
  GPUNODE_FIELDS(name, text)
};

// The last valid choices of the Node's labels.
struct LabelChoices {
  std::optional<AgentMode> mode;
  std::optional<NamedConfig> config;
  bool operator==(const LabelChoices&) const = default;
  GPUNODE_FIELDS(mode, config)
};

// Which GPUs are withdrawn, and what else the agent must still know after a restart. It holds for one boot.
struct GpuHealthState {
  std::string boot;
  std::map<std::string, Withdrawal> withdrawn;  // by address
  KernelLog unsaved_faults;                     // until a scan has remembered them on the node
  InjectionMethod injection;
  LabelChoices chosen;
  // `doctor` reads these two.
  AgentMode mode = AgentMode::plugin;
  Strings held_back;  // the UUIDs that are kept off offer for a change, and not for a fault
  GPUNODE_FIELDS_AS("boot, withdrawn, faults, delivery, chosen, mode, held_back", boot, withdrawn,
                    unsaved_faults, injection, chosen, mode, held_back)

  void withdraw(const Notices& notices);
  // A GPU returns once it has answered two scans in a row, and they found no fault. Gives those that
  // returned.
  Strings apply(const NodeScan& scan);
  [[nodiscard]] bool awaits_confirmation() const;
  // All of them are withdrawn, and none has had a clean scan since.
  [[nodiscard]] bool has_withdrawn(const Strings& addresses) const;
};

}  // namespace gpunode
