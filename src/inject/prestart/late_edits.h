#pragma once

#include "base/tree.h"
#include "host/host.h"

namespace gpunode {

enum class Cgroups : bool { left_alone, edited };

// Applies gpunode's own CDI containerEdits from a prestart hook: the runtime has read config.json and made
// the container's namespaces and cgroup, and has not yet pivoted into its root. `state` is the hook's input.
// This process, which must have one thread, ends up in those namespaces. Returns warnings.
[[nodiscard]] Result<Strings> apply_edits_late(const Host& host, const Tree& state, const Tree::List& edits,
                                               Cgroups cgroups = Cgroups::edited);
// The same for a caller that is in the container's namespaces already. It changes no id and no cgroup.
[[nodiscard]] Result<Strings> apply_edits_here(const Host& host, const std::string& root,
                                               const Tree::List& edits);

}  // namespace gpunode
