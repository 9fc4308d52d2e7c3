#include "cli/cdi_node.h"

#include "base/format.h"
#include "base/worker.h"
#include "cli/terminal.h"
#include "host/host.h"

namespace gpunode {

Result<NodeAccess> access_node(const NodeOptions& options) {
  const Result<Host> host = Host::open(options.root);
  if (!host) return fail("--root " + host.error().message);
  if (!host->exists("/proc") && !host->exists("/sys"))
    return fail(fmt::format("--root {}: without a proc or a sys folder, it is no node's root", options.root));
  const std::chrono::duration<double> timeout(options.timeout_seconds);
  NodeAccess node{.root = options.root,
                  .deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout)};
  if (!options.driver_root.empty()) node.driver_root = options.driver_root;
  return node;
}

int exit_code_for(const Error& error) {
  return error.code == ETIMEDOUT || error.is_denial() ? kExitUnknown : kExitProblem;
}

void warn(std::string_view message) {
  std::ignore = print_error(fmt::format("warning: {}", message), kExitFine);
}

}  // namespace gpunode
