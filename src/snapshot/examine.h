#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// Examines the containers that the target names. Without a target, examines all that were given a GPU, and
// gpunode's own if `inside`. A failure to find the target is recorded in `target`.
std::vector<ExaminedContainer> examine_containers(const Host& host, const System& system,
                                                  const std::vector<Container>& containers, bool inside,
                                                  Target& target, Gaps& gaps);

}  // namespace gpunode
