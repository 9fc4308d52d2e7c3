#pragma once

#include <functional>
#include <vector>

#include "configure/plan.h"
#include "knowledge/fix_step.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// What is left to the operator after `runtime configure`. `scan` is called only if containers may be
// affected.
std::vector<FixStep> steps_after_configure(const ConfigureRequest& request, const Plan& plan,
                                           const std::function<Result<Snapshot>()>& scan);

}  // namespace gpunode
