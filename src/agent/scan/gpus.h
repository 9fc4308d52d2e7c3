#pragma once

#include <vector>

#include "agent/scan/node_scan.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The GPUs that NVML lists, and those on the bus that it should.
std::vector<ScannedGpu> list_scanned_gpus(const Snapshot& snapshot);

}  // namespace gpunode
