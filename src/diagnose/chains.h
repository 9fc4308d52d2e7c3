#pragma once

#include <vector>

#include "diagnose/node.h"
#include "diagnose/report.h"

namespace gpunode {

// Each way in which a program on this node can ask for a GPU, with the state of each link.
std::vector<Chain> trace_chains(const Node& node, const std::vector<Finding>& unranked);

}  // namespace gpunode
