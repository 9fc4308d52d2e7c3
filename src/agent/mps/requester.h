#pragma once

#include <memory>

#include "agent/part.h"

namespace gpunode {

// Asks for an MPS daemon for each GPU of `sharing.mps`, and holds a GPU back while its daemon is not as
// asked.
std::unique_ptr<AgentPart> make_mps_requester(const PartContext& context);

}  // namespace gpunode
