#pragma once

#include <functional>
#include <vector>

#include "remedy/executor.h"
#include "remedy/fix_plan.h"

// Runs the plan of `doctor --fix`.
namespace gpunode {

struct Repair {
  FixTask task;
  StepOutcome outcome;
};

// Each step of advice is in exactly one of the two lists.
struct FixResult {
  std::vector<Repair> repairs;
  std::vector<LeftStep> left;
};

using ActionEffects = std::function<Result<NodeChange>(const Action&, ChangeUse)>;

// A dry run. The tasks that are blocked, or have nothing to change, move to `left`.
FixResult propose_fixes(const Host& host, const FixPlan& plan, const ActionEffects& effects);
// Makes the proposed repairs, and no others. One that fails does not stop the rest.
FixResult make_fixes(Executor& executor, const FixResult& proposal, const ActionEffects& effects);

}  // namespace gpunode
