#pragma once

#include "base/tree.h"
#include "host/host.h"

namespace gpunode {

// Applies gpunode's own CDI containerEdits from a prestart hook: the runtime has read config.json and made
// the container's namespaces and cgroup, and has not yet pivoted into its root. `state` is the hook's input.
// This process, which must have one thread, ends up in those namespaces. Returns warnings.
[[nodiscard]] Result<Strings> apply_edits_late(const Host& host, const Tree& state, const Tree::List& edits);

}  // namespace gpunode
