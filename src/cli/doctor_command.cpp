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
  std::string from, python;
  FixFlags repair;
  bool json = false;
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

int run_doctor(const DoctorOptions& options) {
  const auto scan = [&] { return observe_with_workloads(options.node, options.target, options.python); };
  Result<Snapshot> snapshot = options.from.empty() ? scan() : load_for_target(options);
  if (snapshot && options.node.policy) snapshot->policy = *options.node.policy;
  if (snapshot && options.from.empty() && !snapshot->policy.error.empty())
    return print_error(snapshot->policy.error, kExitUsage);
  const Result<FixSummary> fixed =
      snapshot && options.repair.fix ? run_fix(options.node, options.repair, *snapshot) : FixSummary();
  if (!fixed) return print_error(fixed.error().message, kExitUsage);
  if (fixed->attempted) snapshot = scan();
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const Report report = diagnose(*snapshot);
  const int code = fixed->failed ? kExitProblem : exit_code_of_report(report.verdict);
  if (!options.json) return print(render_report(Terminal::detect(), *snapshot, report), code);
  Tree document = node_report_json(report, *snapshot);
  if (options.repair.fix) {
    document.append("repairs", fixed->repairs);
    document.append("left_steps", fixed->left_steps);
  }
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
  declare_python(command, options->python).excludes(from);
  const Flag fix =
      command
          .flag("--fix", options->repair.fix, "Show the repairs that gpunode can make, and ask to make them")
          .excludes(from);
  command.flag("-y,--yes", options->repair.yes, "Make them without asking").needs(fix);
  command.flag("--dry-run", options->repair.dry_run, "Only show them, even with --yes").needs(fix);
  declare_policy(command, options->node.policy);
  declare_output(command, options->json);
}

}  // namespace gpunode
