#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// The indexes in `containers` of those that the target names. For a pod, only its GPU containers are chosen.
// The error is ENOENT if there is none, and EINVAL if the name is ambiguous.
[[nodiscard]] Result<std::vector<size_t>> select_target(const Target& target,
                                                        const std::vector<Container>& containers);

// Narrows a stored snapshot to another target.
[[nodiscard]] Result<void> retarget(Snapshot& snapshot, const Target& target);

}  // namespace gpunode
