#pragma once

#include <string>

#include "diagnose/node.h"

namespace gpunode {

// Whether what is known of the node and the container rules out a cause that a logged message suggests.
bool is_ruled_out(const Node& node, const ExaminedContainer& examined, const std::string& id);

}  // namespace gpunode
