#include "cli/doctor_fix.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "cli/cdi_node.h"
#include "cli/dialogue.h"
#include "cli/observe.h"
#include "cli/runtime_command.h"
#include "diagnose/node.h"
#include "diagnose/report_json.h"
#include "knowledge/fix_route.h"
#include "remedy/file_changes.h"
#include "remedy/fix.h"

namespace gpunode {
namespace {

void print_proposal(const FixResult& proposal) {
  if (proposal.repairs.empty()) print_dialogue("There is nothing that gpunode can repair by itself.\n");
  size_t number = 0;
  for (const auto& [task, outcome] : proposal.repairs) {
    print_dialogue(fmt::format("Repair {}: {}\n{}", ++number, printable(outcome.summary),
                               outcome.edit ? render_plan(Terminal(), *outcome.edit) : ""));
  }
}

bool is_confirmed(const FixFlags& flags) {
  if (flags.dry_run) {
    print_dialogue("Dry run: nothing was changed.\n");
    return false;
  }
  return flags.yes || confirm("Make these repairs?", "--fix");
}

std::string describe_reason(const LeftStep& left) {
  // In the order of LeftBecause.
  constexpr std::array kReasons = {"it takes a person",
                                   "--fix changes only files",
                                   "gpunode cannot tell what is right here",
                                   "gpunode runs in a container",
                                   "it is blocked",
                                   "there is nothing to change"};
  return left.detail.empty() ? kReasons.at(static_cast<size_t>(left.reason)) : left.detail;
}

void print_left_step(const LeftStep& left) {
  const FixStep& step = left.advice.step;
  const char* label = left.reason == LeftBecause::blocked        ? "Cannot repair"
                      : left.reason == LeftBecause::already_done ? "Not needed"
                                                                 : "Left to you";
  print_dialogue(printable(fmt::format("{} ({}): {}", label, describe_reason(left),
                                       trim(step.text + " " + command_for_reader(step)))) +
                 "\n");
}

// The report that follows has all the advice, so a finding that gpunode had no part in is only named.
void print_left_steps(const FixPlan& plan, const std::vector<LeftStep>& left) {
  Strings untouched;
  for (const LeftStep& one : left) {
    const std::string& id = one.advice.finding;
    if (std::ranges::any_of(plan.tasks, [&](const FixTask& task) { return has(task.findings(), id); })) {
      print_left_step(one);
    } else {
      add_once(untouched, id);
    }
  }
  if (!untouched.empty()) print_dialogue(fmt::format("Left to you: every step of {}.\n", join(untouched)));
}

Tree repair_to_json(const Repair& repair) {
  const StepStatus status = repair.outcome.status;
  std::vector<FixStep> steps;
  steps.reserve(repair.task.advice.size());
  for (const AdvisedStep& advice : repair.task.advice) steps.push_back(advice.step);
  return Tree::object({{"summary", repair.outcome.summary},
                       {"status", status == StepStatus::proposed ? "proposed"
                                  : status == StepStatus::made   ? "made"
                                                                 : "failed"},
                       {"error", Tree::text_or_null(repair.outcome.error)},
                       {"action", name_of(kind_of(repair.task.action))},
                       {"findings", repair.task.findings()},
                       {"steps", steps_to_json(steps)}});
}

Tree left_step_to_json(const LeftStep& left) {
  Tree step = steps_to_json({left.advice.step}).items().front();
  step.append("finding", left.advice.finding);
  step.append("reason", name_of(left.reason));
  step.append("detail", describe_reason(left));
  return step;
}

}  // namespace

Result<FixSummary> run_fix(const NodeOptions& options, const FixFlags& flags, const Snapshot& snapshot) {
  const Result<Host> host = open_root(options.root);
  if (!host) return fail(host.error());
  const RepairedNode node{.host = &*host, .access = [&] { return access_node(options); }, .warn = warn};
  const auto effects = [&](const Action& action, ChangeUse use) {
    return find_file_change(node, action, use);
  };

  const FixPlan plan = plan_fixes(diagnose(snapshot).findings, Node(snapshot).inside());
  FixResult result = propose_fixes(*host, plan, effects);
  print_proposal(result);
  FixSummary summary{.attempted = !result.repairs.empty() && is_confirmed(flags)};
  if (summary.attempted) {
    Executor executor(*host, {.warn = warn});
    result = make_fixes(executor, result, effects);
  }
  for (const Repair& repair : result.repairs) {
    const StepOutcome& outcome = repair.outcome;
    summary.repairs.push(repair_to_json(repair));
    summary.failed |= !outcome.error.empty();
    if (!summary.attempted) continue;
    print_dialogue(printable(outcome.error.empty()
                                 ? "Done: " + outcome.summary
                                 : fmt::format("Failed: {} {}", outcome.summary, outcome.error)) +
                   "\n");
  }
  for (const LeftStep& left : result.left) summary.left_steps.push(left_step_to_json(left));
  print_left_steps(plan, result.left);
  print_dialogue("\n");
  return summary;
}

}  // namespace gpunode
