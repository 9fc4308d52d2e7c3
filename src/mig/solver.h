#pragma once

#include <vector>

#include "base/result.h"
#include "driver/mig_gpu.h"
#include "driver/mig_record.h"

namespace gpunode {

// The smallest change that gives a GPU in MIG mode the wanted devices. Of all the ways to place them, it
// takes the one that keeps the most `busy` instances, and then the most devices. An error says why there is
// no way.
[[nodiscard]] Result<MigEdit> solve_placements(const MigGpu& gpu, const MigCounts& wanted,
                                               const std::vector<MigPlace>& busy);

}  // namespace gpunode
