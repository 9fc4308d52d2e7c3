#include <memory>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/runtime_command.h"
#include "cli/terminal.h"
#include "remedy/prepare.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

struct PrepareOptions {
  NodeOptions node{.timeout_seconds = 60};
  std::string directory{kPreparedDirectory};
  std::string engine = "configure";
  bool dry_run = false;
};

int run_prepare(const PrepareOptions& options) {
  if (!options.directory.starts_with('/'))
    return print_error(fmt::format("--folder {}: it is not an absolute path", options.directory), kExitUsage);
  // A driver that hangs must leave time for the restart.
  NodeOptions scan = options.node;
  scan.timeout_seconds /= 3;
  const Result<Snapshot> snapshot = observe(scan, Scope::everything);
  const Result<Host> host = Host::open(options.node.root);
  if (!snapshot || !host)
    return print_error((snapshot ? host.error() : snapshot.error()).message, kExitUsage);
  const PrepareResult result = prepare_node(
      *host, *snapshot,
      {.directory = clean_path(options.directory),
       .runtime = from_name<RuntimeSetup>(options.engine).value_or(RuntimeSetup::leave),
       .restart_timeout = Seconds(options.node.timeout_seconds - scan.timeout_seconds),
       .executor = {.dry_run = options.dry_run, .warn = warn},
       .print = [](const std::string& line) { std::ignore = print(printable(line) + "\n", kExitFine); },
       .print_edit =
           [](const Plan& plan) { std::ignore = print(render_plan(Terminal::detect(), plan), kExitFine); }});
  return result.error.empty() ? kExitFine
                              : print_error(result.error, result.is_fatal ? kExitProblem : kExitFine);
}

}  // namespace

void declare_prepare(Arguments program) {
  const auto options = std::make_shared<PrepareOptions>();
  Arguments command =
      program.command("prepare", "Set a Kubernetes node up for the agent, as its init container does",
                      [options] { return run_prepare(*options); });
  command.text("--folder", "DIR", options->directory,
               fmt::format("Where gpunode is copied to, under the root (default: {})", options->directory));
  command.choice(
      "--engine", {"leave", "configure", "restart"}, options->engine,
      "What to do with an engine that cannot inject GPUs; restart configures it too (default: configure)");
  command.flag("--dry-run", options->dry_run, "Only say what would change");
  declare_node(command, options->node);
}

}  // namespace gpunode
