#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// Sets `owner.has_ended` for each process whose Slurm job or pod is gone, and names that job. In doubt it
// sets nothing. Returns whether it found one. It reads environments, and so can block.
bool mark_leftovers(const Host& host, std::vector<GpuUser>& users);

}  // namespace gpunode
