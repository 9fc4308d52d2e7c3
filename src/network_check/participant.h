#pragma once

#include <functional>

#include "network_check/launch.h"
#include "network_check/local_node.h"

namespace gpunode {

// Joins the run, and tests this node's endpoints as the coordinator says until it is dismissed. Fails if the
// coordinator cannot be reached, refuses this rank, or is lost. `own_address` replaces the address of the
// connection as the one whose interface NCCL's sockets use.
[[nodiscard]] Result<void> take_part(const Launch& launch, const LocalNode& node,
                                     const std::function<std::string()>& own_address = nullptr);

}  // namespace gpunode
