#include <memory>

#include "base/format.h"
#include "cli/commands.h"
#include "cli/dialogue.h"
#include "cli/observe.h"
#include "repair/device_control.h"
#include "repair/repair.h"

namespace gpunode {
namespace {

struct RepairOptions {
  NodeOptions node;
  RepairRequest request;
  std::string level = "quick", reboot_program;
  double max_silence = Seconds(kSilenceToActOn).count(), reset_timeout = request.reset_timeout.count();
  bool yes = false, json = false;
};

std::string render_repair_step(const Terminal& terminal, const RepairStep& step) {
  const Tone tone = step.status == StepStatus::made       ? Tone::green
                    : step.status == StepStatus::proposed ? Tone::plain
                                                          : Tone::red;
  const std::string_view label = step.status == StepStatus::proposed ? "planned"
                                 : step.status == StepStatus::made   ? "done"
                                                                     : name_of(step.status);
  constexpr size_t kSummaryColumn = 13;
  return fmt::format("  {} {}\n", terminal.paint(tone, pad(label, kSummaryColumn - 3)),
                     terminal.wrap(trim(step.summary + " " + step.error), kSummaryColumn));
}

std::string render_repair(const Terminal& terminal, const RepairOutcome& outcome) {
  const RepairPlan& plan = outcome.plan;
  if (plan.repairs.empty())
    return plan.doubt.empty()
               ? "No GPU needs a repair.\n"
               : terminal.wrap("Cannot tell whether a GPU needs a repair: " + plan.doubt, 0) + "\n";
  std::string text;
  for (const GpuRepair& repair : plan.repairs) {
    const std::string headline =
        printable(fmt::format("{} ({}): {}", repair.gpu.empty() ? "The node" : "GPU " + repair.gpu,
                              repair.cause, replace_all(name_of(repair.status), "-", " a ")));
    text += terminal.paint(Tone::bold, headline) + "\n";
    if (!repair.reason.empty()) text += "  " + terminal.wrap(repair.reason, 2) + "\n";
  }
  if (!outcome.steps.empty()) text += "\n";
  for (const RepairStep& step : outcome.steps) text += render_repair_step(terminal, step);
  return text;
}

int print_repair(const RepairOptions& options, const Result<RepairOutcome>& outcome) {
  if (!outcome) return print_error(outcome.error().message, kExitUsage);
  const RepairPlan& plan = outcome->plan;
  const int code = plan.status() <= RepairStatus::repaired ? kExitFine
                   : plan.repairs.empty()                  ? kExitUnknown
                                                           : kExitProblem;
  return options.json ? print_json(repair_outcome_to_json(*outcome), code)
                      : print(render_repair(Terminal::detect(), *outcome), code);
}

int run_repair_command(const RepairOptions& options) {
  if (const Result<void> root = check_root(options.node); !root)
    return print_error(root.error().message, kExitUsage);
  RepairRequest request = options.request;
  request.root = options.node.root;
  request.driver_root = options.node.driver_root;
  request.policy = options.node.policy;
  request.level = check_level_named(options.level).value_or(CheckLevel::quick);
  request.rules.least_silence = Seconds(options.max_silence);
  request.reset_timeout = Seconds(options.reset_timeout);
  request.on_progress = [](const std::string& line) { print_dialogue(printable(line) + "\n"); };
  if (!options.reboot_program.empty())
    request.reboot = [&] { return reboot_by_program(options.reboot_program); };
  if (request.dry_run || options.yes) return print_repair(options, run_repair(request));

  request.dry_run = true;
  const Result<RepairOutcome> proposal = run_repair(request);
  if (!proposal || proposal->plan.status() != RepairStatus::planned) return print_repair(options, proposal);
  if (can_ask()) print_dialogue(render_repair(Terminal(), *proposal) + "\n");
  if (!confirm("Make this repair?", "repair"))
    return can_ask() && !options.json ? kExitProblem : print_repair(options, proposal);
  // What was agreed to is all that may happen, even if another GPU has failed since.
  if (request.rules.gpus.empty()) {
    for (const GpuRepair& repair : proposal->plan.repairs) {
      if (!repair.gpu.empty()) request.rules.gpus.push_back(repair.gpu);
    }
  }
  request.dry_run = false;
  return print_repair(options, run_repair(request));
}

}  // namespace

Flag declare_allowed_steps(Arguments command, RepairRules& rules, const std::string& help) {
  const auto take = [&rules](const std::string& list) -> std::string {
    const Strings steps = owned(words(list, ", "));
    for (const std::string& step : steps) {
      if (!has({"reset", "reboot", "none"}, step))
        return fmt::format("'{}' is not reset, reboot or none", step);
    }
    if (steps.size() > 1 && has(steps, "none")) return "none goes with no other step";
    rules.may_reset = has(steps, "reset");
    rules.may_reboot = has(steps, "reboot");
    return steps.empty() ? "it takes reset, reboot, both with a comma, or none" : "";
  };
  return command.custom("--allow", "STEPS", take, help);
}

void declare_repair(Arguments program) {
  const auto options = std::make_shared<RepairOptions>();
  RepairRequest& request = options->request;
  Arguments command =
      program.command("repair", "Reset this node's unfit GPUs, test them, and return them to service",
                      [options] { return run_repair_command(*options); });
  command.custom(
      "--gpus", "LIST",
      [&request](const std::string& list) {
        request.rules.gpus = owned(words(list, ", "));
        return request.rules.gpus.empty() ? "it names no GPU" : "";
      },
      "Only these GPUs: indexes, UUIDs or PCI addresses (default: all that are unfit)");
  declare_allowed_steps(command, request.rules,
                        "What it may do: reset, reboot, reset,reboot or none (default: reset)");
  command.flag("--dry-run", request.dry_run, "Show the plan, and change nothing");
  command.flag("-y,--yes", options->yes, "Do not ask");
  command.flag("--kill", request.may_kill,
               "End the processes that hold the GPU, or reboot though GPUs are at work");
  command.flag("--already-reset", request.rules.already_reset,
               "The GPUs have been reset or mended by hand: only test them, and return them");
  command.choice("--level", {"quick", "standard", "long"}, options->level,
                 "How long to test (default: quick)");
  command.text("--reboot-program", "PATH", options->reboot_program,
               "Run this to reboot (default: ask systemd)");
  command.seconds("--reset-timeout", options->reset_timeout, "Seconds that a reset may take (default: 120)");
  declare_max_silence(command, options->max_silence, "the node is rebooted for it");
  declare_roots(command, options->node);
  declare_policy(command, options->node.policy);
  declare_output(command, options->json);
}

}  // namespace gpunode
