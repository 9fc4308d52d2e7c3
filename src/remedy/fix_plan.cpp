#include "remedy/fix_plan.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>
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

// Actions with the same key are one task. Only a runtime can have several different edits.
std::pair<ActionKind, std::string> key_of_work(const Action& action) {
  const bool is_an_edit = kind_of(action) == ActionKind::configure_runtime;
  return {kind_of(action), target_of(action) + (is_an_edit ? " " + command_of(action) : "")};
}

}  // namespace

Strings FixTask::findings() const {
  Strings ids;
  for (const AdvisedStep& one : advice) add_once(ids, one.finding);
  return ids;
}

FixPlan plan_fixes(const std::vector<Finding>& findings, bool in_container) {
  FixPlan plan;
  std::map<std::pair<ActionKind, std::string>, size_t> places;
  for (const Finding& finding : findings) {
    for (const FixStep& step : finding.fix) {
      const AdvisedStep advice{.finding = finding.id, .step = step};
      if (const std::optional<LeftBecause> reason = why_left(step, in_container)) {
        plan.left.push_back({.advice = advice, .reason = *reason});
      } else if (step.action) {
        const auto [place, is_new] = places.try_emplace(key_of_work(*step.action), plan.tasks.size());
        if (is_new) plan.tasks.push_back({.action = *step.action});
        plan.tasks[place->second].advice.push_back(advice);
      }
    }
  }
  std::ranges::stable_sort(plan.tasks, {}, [](const FixTask& task) { return kind_of(task.action); });
  return plan;
}

}  // namespace gpunode
