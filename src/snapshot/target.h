#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// The places in `containers` of those that the target names: of a pod, the ones that are about the GPU.
// The error is ENOENT when there is none, and EINVAL when the name fits several.
[[nodiscard]] Result<std::vector<size_t>> select_target(const Target& target,
                                                        const std::vector<Container>& containers);

// Narrows a stored snapshot to another target.
[[nodiscard]] Result<void> retarget(Snapshot& snapshot, const Target& target);

}  // namespace gpunode
