#include "cli/cdi_node.h"

#include "cli/observe.h"

namespace gpunode {

Result<NodeAccess> access_node(const NodeOptions& options) {
  const std::chrono::duration<double> timeout(options.timeout_seconds);
  return check_root(options).map([&] { return access_for(options.root, options.driver_root, timeout); });
}

int exit_code_for(const Error& error) {
  return error.code == ETIMEDOUT || error.is_denial() ? kExitUnknown : kExitProblem;
}

}  // namespace gpunode
