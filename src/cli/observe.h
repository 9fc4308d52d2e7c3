#pragma once

#include "cli/options.h"
#include "cli/terminal.h"
#include "snapshot/collect.h"

namespace gpunode {

// --pod, --container and --pid.
std::vector<Flag> declare_target(Arguments command, Target& target);

// --python.
Flag declare_python(Arguments command, std::string& python);

// Any directory will do.
[[nodiscard]] Result<Host> open_root(const std::string& root);
// Whether --root names a node.
[[nodiscard]] Result<void> check_root(const NodeOptions& options);

// Looks at the node that the options name. An error is the user's: a wrong root, or a target that is not
// there.
[[nodiscard]] Result<Snapshot> observe(
    const NodeOptions& options, Scope scope, const Target& target = {},
    const std::function<void(const std::string&)>& on_wait = progress_line());
// The same for doctor and snapshot, which also judge the target's environment, `python`, or else the
// caller's.
[[nodiscard]] Result<Snapshot> observe_with_workloads(const NodeOptions& options, const Target& target,
                                                      const std::string& python);

}  // namespace gpunode
