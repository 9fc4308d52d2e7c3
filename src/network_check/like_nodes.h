#pragma once

#include <vector>

#include "network_check/run.h"

namespace gpunode {

// Finds what a node cannot see alone, before any test: ports that it lacks or takes for unused, and links
// that have all trained low. It changes the offers to fit, and returns the ranks that have slower links.
// Pure.
std::vector<size_t> compare_like_nodes(std::vector<RankOffer>& offers);

}  // namespace gpunode
