#include "base/file.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/report_output.h"
#include "snapshot/snapshot_file.h"
#include "snapshot/target.h"

namespace gpunode {
namespace {

Result<Snapshot> load_snapshot(const Options& options) {
  const Result<std::string> text = read_input(options.from, kMaxSnapshotSize);
  if (!text) return fail(text.error());
  const std::string name = options.from == "-" ? "standard input" : options.from;
  Result<Snapshot> snapshot = parse_snapshot(*text);
  if (!snapshot) return fail(name + ": " + snapshot.error().message);
  const Target wanted = target_of(options);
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

}  // namespace

int run_doctor(const Options& options) {
  const Result<Snapshot> snapshot =
      options.from.empty() ? observe(options, Scope::everything) : load_snapshot(options);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const Report report = diagnose(*snapshot);
  const int code = exit_code_of(report.verdict);
  return options.json ? print_json(report_to_json(report), code)
                      : print(render_report(Terminal::detect(), *snapshot, report), code);
}

}  // namespace gpunode
