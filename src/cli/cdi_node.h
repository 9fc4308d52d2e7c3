#pragma once

#include "cli/options.h"
#include "inject/repairs.h"

// What the cdi commands share.
namespace gpunode {

// An error is the user's: a root that is not a node's.
[[nodiscard]] Result<NodeAccess> access_node(const NodeOptions& options);
int exit_code_for(const Error& error);

}  // namespace gpunode
