#include "base/documents.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "snapshot/snapshot_file.h"

namespace gpunode {

int run_snapshot(const Options& options) {
  const Result<Snapshot> snapshot = observe(options, Scope::everything);
  if (!snapshot) return print_error(snapshot.error().message, kExitUsage);
  const std::string text = to_json(snapshot_to_tree(*snapshot)) + "\n";
  if (options.file.empty() || options.file == "-") return print(text, kExitFine);
  const Result<void> written = write_atomically(options.file, text);
  return written ? kExitFine : print_error(written.error().message, kExitUsage);
}

}  // namespace gpunode
