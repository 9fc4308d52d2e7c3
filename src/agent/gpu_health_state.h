#pragma once

#include <map>
#include <string>

#include "agent/scan/node_scan.h"

namespace gpunode {

struct Withdrawal {
  Notice cause;
  int64_t clean_scans = 0;  // in a row, since the fault was last found
  GPUNODE_FIELDS_AS("cause, clean_surveys", cause, clean_scans)
};

// Which GPUs are withdrawn, and what else the agent must still know after a restart. It holds for one boot.
struct GpuHealthState {
  std::string boot;
  std::map<std::string, Withdrawal> withdrawn;  // by address
  KernelLog unsaved_faults;                     // until a scan has remembered them on the node
  InjectionMethod injection;
  GPUNODE_FIELDS_AS("boot, withdrawn, faults, delivery", boot, withdrawn, unsaved_faults, injection)

  void withdraw(const Notices& notices);
  // A GPU returns once it has answered two scans in a row, and they found no fault. Gives those that
  // returned.
  Strings apply(const NodeScan& scan);
  [[nodiscard]] bool awaits_confirmation() const;
  // All of them are withdrawn, and none has had a clean scan since.
  [[nodiscard]] bool has_withdrawn(const Strings& addresses) const;
};

}  // namespace gpunode
