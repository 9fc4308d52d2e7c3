#include "remedy/fix.h"

#include <utility>

namespace gpunode {
namespace {

StepOutcome run_task(Executor& executor, const FixTask& task, const ActionEffects& effects) {
  return executor.run(
      task.action, [&](ChangeUse use) { return effects(task.action, use); }, task.findings());
}

void leave_task(const FixTask& task, const StepOutcome& outcome, FixResult& result) {
  const LeftBecause reason =
      outcome.status == StepStatus::unchanged ? LeftBecause::already_done : LeftBecause::blocked;
  for (const AdvisedStep& advice : task.advice)
    result.left.push_back({.advice = advice, .reason = reason, .detail = outcome.error});
}

}  // namespace

FixResult propose_fixes(const Host& host, const FixPlan& plan, const ActionEffects& effects) {
  Executor executor(host, {.dry_run = true});
  FixResult result;
  for (const FixTask& task : plan.tasks) {
    StepOutcome outcome = run_task(executor, task, effects);
    if (outcome.status == StepStatus::proposed) {
      result.repairs.push_back({.task = task, .outcome = std::move(outcome)});
    } else {
      leave_task(task, outcome, result);
    }
  }
  result.left.insert(result.left.end(), plan.left.begin(), plan.left.end());
  return result;
}

FixResult make_fixes(Executor& executor, const FixResult& proposal, const ActionEffects& effects) {
  FixResult result{.left = proposal.left};
  for (const Repair& proposed : proposal.repairs) {
    StepOutcome outcome = run_task(executor, proposed.task, effects);
    if (outcome.summary.empty()) outcome.summary = proposed.outcome.summary;
    if (outcome.status == StepStatus::unchanged) {
      leave_task(proposed.task, outcome, result);
    } else {
      result.repairs.push_back({.task = proposed.task, .outcome = std::move(outcome)});
    }
  }
  return result;
}

}  // namespace gpunode
