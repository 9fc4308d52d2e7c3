#pragma once

#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// Looks into the containers that the target names; without a target, into all that were given a GPU, and
// into gpunode's own if `inside`. Says in `target` why it could not.
std::vector<ExaminedContainer> examine_containers(const Host& host, const System& system,
                                                  const std::vector<Container>& containers, bool inside,
                                                  Target& target, Gaps& gaps);

}  // namespace gpunode
