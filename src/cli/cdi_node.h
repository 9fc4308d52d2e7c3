#pragma once

#include "cli/options.h"
#include "inject/repairs.h"

// What the cdi commands share.
namespace gpunode {

// Fails if --root is not a node's root, which is a usage error.
[[nodiscard]] Result<NodeAccess> access_node(const NodeOptions& options);
int exit_code_for(const Error& error);

}  // namespace gpunode
