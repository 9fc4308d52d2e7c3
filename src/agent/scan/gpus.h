#pragma once

#include <vector>

#include "agent/scan/node_scan.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The GPUs that NVML lists, and those on the PCI bus that it should list.
std::vector<ScannedGpu> list_scanned_gpus(const Snapshot& snapshot);
// Adds the profiles of those that are in MIG mode.
[[nodiscard]] Result<void> read_mig_profiles(const Snapshot& snapshot, const std::string& root,
                                             std::vector<ScannedGpu>& gpus);

}  // namespace gpunode
