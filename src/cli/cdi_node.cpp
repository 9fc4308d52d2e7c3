#include "cli/cdi_node.h"

#include "cli/observe.h"

namespace gpunode {

Result<NodeAccess> access_node(const NodeOptions& options) {
  NodeAccess node = access_for(options.root, options.driver_root, options.timeout());
  node.limits.on_wait = progress_line();
  return check_root(options).map([&] { return node; });
}

int exit_code_for(const Error& error) {
  return error.code == ETIMEDOUT || error.is_denial() ? kExitUnknown : kExitProblem;
}

}  // namespace gpunode
