#include <unistd.h>

#include <iostream>
#include <memory>

#include "base/file.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/doctor_fix.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "fleet/node_report.h"
#include "snapshot/import/capture.h"
#include "snapshot/target.h"

namespace gpunode {
namespace {

struct DoctorOptions {
  NodeOptions node;
  Target target;
  std::string from;
  bool json = false, fix = false, yes = false;
};

Result<Snapshot> load_for_target(const DoctorOptions& options) {
  Result<Snapshot> snapshot = load_snapshot(options.from);
  if (!snapshot) return snapshot;
  const Target& wanted = options.target;
  const Target& stored = snapshot->target;
  if (!wanted.is_named() ||
      (wanted.pid == stored.pid && wanted.container == stored.container && wanted.pod == stored.pod))
    return snapshot;
  if (const Result<void> narrowed = retarget(*snapshot, wanted); !narrowed) {
    return fail(input_name(options.from) + ": " + narrowed.error().message +
                " (a snapshot holds GPU containers only, unless it was taken for one by name)");
  }
  return snapshot;
}

int exit_code_of_report(Verdict verdict) {
  if (verdict == Verdict::broken) return kExitProblem;
  return verdict == Verdict::unknown ? kExitUnknown : kExitFine;
}

// Standard output is the report's alone.
void tell(const std::string& text) { std::ignore = write_all(STDERR_FILENO, "standard error", text); }

void show_repairs(const Repairs& repairs) {
  for (const std::string& obstacle : repairs.obstacles)
    tell(fmt::format("Cannot repair: {}\n", printable(obstacle)));
  if (repairs.possible.empty()) tell("There is nothing that gpunode can repair by itself.\n\n");
  for (size_t at = 0; at < repairs.possible.size(); ++at) {
    const Repair& repair = repairs.possible[at];
    tell(fmt::format("Repair {}: {}\n{}", at + 1, printable(repair.summary), repair.details));
  }
}

bool is_confirmed(const DoctorOptions& options) {
  if (options.yes) return true;
  if (::isatty(STDIN_FILENO) == 0) {
    tell("Nothing was changed: without a terminal to ask on, --fix needs --yes.\n\n");
    return false;
  }
  tell("Make these repairs? [y/N] ");
  std::string answer;
  const bool agreed = std::getline(std::cin, answer) && has({"y", "yes"}, lower(trim(answer)));
  if (!agreed) tell("Nothing was changed.\n\n");
  return agreed;
}

// Tells how it went, and answers with "made" or "failed".
std::string make_repair(const Repair& repair, std::string& error) {
  const Result<void> made = repair.make();
  if (!made) {
    error = made.error().message;
    tell(printable(fmt::format("Failed: {} {}", repair.summary, error)) + "\n");
    return "failed";
  }
  tell(fmt::format("Done: {}\n", printable(repair.summary)));
  for (const FixStep& step : repair.afterwards)
    tell(printable(fmt::format("Left to you: {} {}", step.text, step.command)) + "\n");
  return "made";
}

struct Examination {
  Tree repairs = Tree::List();
  bool attempted = false, failed = false;
};

Examination repair_node(const DoctorOptions& options, const Snapshot& snapshot) {
  const Repairs repairs = find_repairs(options.node, snapshot, diagnose(snapshot));
  show_repairs(repairs);
  Examination outcome{.attempted = !repairs.possible.empty() && is_confirmed(options)};
  for (const Repair& repair : repairs.possible) {
    std::string error;
    const std::string status = outcome.attempted ? make_repair(repair, error) : "proposed";
    outcome.failed |= !error.empty();
    outcome.repairs.push(Tree::object(
        {{"summary", repair.summary}, {"status", status}, {"error", Tree::text_or_null(error)}}));
  }
  if (outcome.attempted) tell("\n");
  return outcome;
}

int run_doctor(const DoctorOptions& options) {
  const auto look = [&] { return observe(options.node, Scope::everything, options.target); };
  Result<Snapshot> snapshot = options.from.empty() ? look() : load_for_target(options);
  if (snapshot && options.node.policy) snapshot->policy = *options.node.policy;
  if (snapshot && options.from.empty() && !snapshot->policy.error.empty())
    return print_error(snapshot->policy.error, kExitUsage);
  const Examination outcome = snapshot && options.fix ? repair_node(options, *snapshot) : Examination();
  if (outcome.attempted) snapshot = look();
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const Report report = diagnose(*snapshot);
  const int code = outcome.failed ? kExitProblem : exit_code_of_report(report.verdict);
  if (!options.json) return print(render_report(Terminal::detect(), *snapshot, report), code);
  Tree document = node_report_json(report, *snapshot);
  if (options.fix) document.append("repairs", outcome.repairs);
  return print_json(document, code);
}

}  // namespace

void declare_doctor(Arguments program) {
  const auto options = std::make_shared<DoctorOptions>();
  Arguments command = program.command("doctor", "Name the root cause of a broken GPU node or container",
                                      [options] { return run_doctor(*options); });
  declare_target(command, options->target);
  Flag from = command.text("--from", "FILE", options->from,
                           "Diagnose a snapshot, a bug report or `nvidia-smi -q`; - reads standard input");
  for (const Flag live : declare_node(command, options->node)) from.excludes(live);
  const Flag fix =
      command.flag("--fix", options->fix, "Show the repairs that gpunode can make, and ask to make them")
          .excludes(from);
  command.flag("-y,--yes", options->yes, "Make them without asking").needs(fix);
  declare_policy(command, options->node.policy);
  declare_output(command, options->json);
}

}  // namespace gpunode
