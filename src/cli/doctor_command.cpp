#include <memory>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "snapshot/snapshot_file.h"
#include "snapshot/target.h"

namespace gpunode {
namespace {

struct Options {
  NodeOptions node;
  Target target;
  std::string from;
  bool json = false;
};

Result<Snapshot> load_snapshot(const Options& options) {
  const Result<std::string> text = read_input(options.from, kMaxSnapshotSize);
  if (!text) return fail(text.error());
  const std::string name = options.from == "-" ? "standard input" : options.from;
  Result<Snapshot> snapshot = parse_snapshot(*text);
  if (!snapshot) return fail(name + ": " + snapshot.error().message);
  const Target& wanted = options.target;
  const Target& stored = snapshot->target;
  if (!wanted.is_named() ||
      (wanted.pid == stored.pid && wanted.container == stored.container && wanted.pod == stored.pod))
    return snapshot;
  if (const Result<void> narrowed = retarget(*snapshot, wanted); !narrowed) {
    return fail(name + ": " + narrowed.error().message +
                " (a snapshot holds GPU containers only, unless it was taken for one by name)");
  }
  return snapshot;
}

int exit_code_of(Verdict verdict) {
  if (verdict == Verdict::broken) return kExitProblem;
  return verdict == Verdict::unknown ? kExitUnknown : kExitFine;
}

int run_doctor(const Options& options) {
  const Result<Snapshot> snapshot = options.from.empty()
                                        ? observe(options.node, Scope::everything, options.target)
                                        : load_snapshot(options);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const Report report = diagnose(*snapshot);
  const int code = exit_code_of(report.verdict);
  return options.json ? print_json(report_to_json(report), code)
                      : print(render_report(Terminal::detect(), *snapshot, report), code);
}

}  // namespace

void declare_doctor(Arguments program) {
  const auto options = std::make_shared<Options>();
  Arguments command = program.command("doctor", "Name the root cause of a broken GPU node or container",
                                      [options] { return run_doctor(*options); });
  declare_target(command, options->target);
  Flag from = command.text("--from", "FILE", options->from, "Diagnose a snapshot; - reads standard input");
  for (const Flag live : declare_node(command, options->node)) from.excludes(live);
  declare_output(command, options->json);
}

}  // namespace gpunode
