#include "remedy/fix_plan.h"

#include <algorithm>
#include <optional>
#include <variant>

namespace gpunode {
namespace {

// --fix changes files only. It never loads a module, starts or restarts a daemon, ends a process or reboots.
bool changes_only_files(ActionKind kind) {
  return kind == ActionKind::create_device_nodes || kind == ActionKind::create_links ||
         kind == ActionKind::install_drop_ins || kind == ActionKind::write_cdi_spec ||
         kind == ActionKind::configure_runtime;
}

std::optional<LeftBecause> why_left(const FixStep& step, bool in_container) {
  if (!step.action) return LeftBecause::manual;
  if (!changes_only_files(kind_of(*step.action))) return LeftBecause::disruptive;
  if (in_container) return LeftBecause::in_container;
  if (step.needs_decision || has_blank(*step.action)) return LeftBecause::needs_decision;
  return std::nullopt;
}

// Only a runtime can have several different edits.
bool is_same_work(const Action& one, const Action& other) {
  if (kind_of(one) == ActionKind::configure_runtime) return one == other;
  return kind_of(one) == kind_of(other) && target_of(one) == target_of(other);
}

void add_task(std::vector<FixTask>& tasks, const Action& action, const AdvisedStep& advice) {
  auto task =
      std::ranges::find_if(tasks, [&](const FixTask& one) { return is_same_work(one.action, action); });
  if (task == tasks.end()) {
    const auto place = std::ranges::upper_bound(tasks, kind_of(action), {},
                                                [](const FixTask& one) { return kind_of(one.action); });
    task = tasks.insert(place, FixTask{.action = action});
  }
  task->advice.push_back(advice);
}

}  // namespace

Strings FixTask::findings() const {
  Strings ids;
  for (const AdvisedStep& one : advice) add_once(ids, one.finding);
  return ids;
}

FixPlan plan_fixes(const std::vector<Finding>& findings, bool in_container) {
  FixPlan plan;
  for (const Finding& finding : findings) {
    for (const FixStep& step : finding.fix) {
      const AdvisedStep advice{.finding = finding.id, .step = step};
      if (const std::optional<LeftBecause> reason = why_left(step, in_container)) {
        plan.left.push_back({.advice = advice, .reason = *reason});
      } else if (step.action) {
        add_task(plan.tasks, *step.action, advice);
      }
    }
  }
  return plan;
}

}  // namespace gpunode
