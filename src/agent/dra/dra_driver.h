#pragma once

#include <memory>

#include "agent/part.h"

namespace gpunode {

// The DRA driver gpu.nvidia.com. It does nothing on a node that is not in the mode dra and has no claims.
std::unique_ptr<AgentPart> make_dra_driver(const PartContext& context);

}  // namespace gpunode
