#include <memory>

#include "base/documents.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "snapshot/import/capture.h"
#include "snapshot/snapshot_file.h"

namespace gpunode {
namespace {

struct SnapshotOptions {
  NodeOptions node;
  Target target;
  std::string file, from, format, python;
};

int run_snapshot(const SnapshotOptions& options) {
  const Result<Snapshot> snapshot = options.from.empty()
                                        ? observe_with_workloads(options.node, options.target, options.python)
                                        : load_snapshot(options.from);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const std::string text = to_json(snapshot_to_tree(*snapshot)) + "\n";
  if (options.file.empty() || options.file == "-") return print(text, kExitFine);
  const Result<void> written = write_atomically(options.file, text);
  return written ? kExitFine : print_error(written.error().message, kExitUsage);
}

}  // namespace

void declare_snapshot(Arguments program) {
  const auto options = std::make_shared<SnapshotOptions>();
  Arguments command = program.command("snapshot", "Write all that doctor looks at, as JSON without secrets",
                                      [options] { return run_snapshot(*options); });
  command.text("FILE", "", options->file, "Where to write it (default: standard output)");
  Flag from = command.text("--from", "CAPTURE", options->from,
                           "Convert a bug report or `nvidia-smi -q`; - reads standard input");
  for (const Flag live : declare_target(command, options->target)) from.excludes(live);
  for (const Flag live : declare_node(command, options->node)) from.excludes(live);
  declare_python(command, options->python).excludes(from);
  command.choice("-o,--output", {"json"}, options->format, "A snapshot is always JSON");
}

}  // namespace gpunode
