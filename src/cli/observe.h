#pragma once

#include "cli/options.h"
#include "snapshot/collect.h"

namespace gpunode {

Target target_of(const Options& options);
// Looks at the node that the options name. An error is the user's: a wrong root, or a target that is not
// there.
[[nodiscard]] Result<Snapshot> observe(const Options& options, Scope scope);

}  // namespace gpunode
