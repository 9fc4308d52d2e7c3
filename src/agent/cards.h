#pragma once

#include <vector>

#include "agent/survey.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The GPUs that NVML lists, and those on the bus that it should.
std::vector<NodeGpu> list_cards(const Snapshot& snapshot);

}  // namespace gpunode
