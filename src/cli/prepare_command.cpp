#include <algorithm>
#include <memory>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/prepare_steps.h"
#include "cli/terminal.h"
#include "configure/node_files.h"
#include "diagnose/node.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

struct PrepareOptions {
  NodeOptions node{.timeout_seconds = 60};
  std::string directory{kPreparedDirectory};
  std::string engine = "configure";
};

int run_prepare(const PrepareOptions& options) {
  if (!options.directory.starts_with('/'))
    return print_error(fmt::format("--folder {}: it is not an absolute path", options.directory), kExitUsage);
  const std::string directory = clean_path(options.directory);
  // A driver that hangs must leave time for the restart.
  NodeOptions look = options.node;
  look.timeout_seconds /= 3;
  const Result<Snapshot> snapshot = observe(look, Scope::everything);
  const Result<Host> host = Host::open(options.node.root);
  if (!snapshot || !host)
    return print_error((snapshot ? host.error() : snapshot.error()).message, kExitUsage);
  const bool has_gpu =
      !snapshot->driver.gpus.empty() || !std::ranges::all_of(snapshot->pci->gpus, is_passed_through);

  const Result<UniqueFd> lock = lock_node(*host);
  if (!lock) return print_error(lock.error().message, kExitProblem);
  if (const Result<void> installed = install_self(*host, directory); !installed) {
    return print_error(
        installed.error().message + ". GPU containers need gpunode on the node: choose another --folder.",
        has_gpu ? kExitProblem : kExitFine);
  }
  if (options.engine == "leave") return kExitFine;
  if (!has_gpu) {
    tell_step(fmt::format("The engine stays as it is: {}.",
                          snapshot->pci.is_unreadable() ? snapshot->pci.reason()
                                                        : "the node has no NVIDIA GPU for containers"));
    return kExitFine;
  }
  const Result<void> ready =
      set_up_engine(*host, *snapshot,
                    {.directory = directory,
                     .may_restart = options.engine == "restart",
                     .restart_seconds = options.node.timeout_seconds - look.timeout_seconds});
  // The agent has to start even so: it is what reports the node's state.
  return ready ? kExitFine
               : print_error(fmt::format("The engine is not set up: {}.", ready.error().message), kExitFine);
}

}  // namespace

void tell_step(const std::string& text) { std::ignore = print(printable(text) + "\n", kExitFine); }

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
  declare_node(command, options->node);
}

}  // namespace gpunode
