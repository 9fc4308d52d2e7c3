#include <unistd.h>

#include <memory>
#include <tuple>

#include "agent/assignment.h"
#include "agent/node_status/label_watch.h"
#include "base/format.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/runtime_command.h"
#include "cli/terminal.h"
#include "kube/api_client.h"
#include "remedy/prepare.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

struct PrepareOptions {
  NodeOptions node{.timeout_seconds = 60};
  std::string directory{kPreparedDirectory};
  std::string engine = "configure";
  std::string handler = "leave";
  std::string mode, kubeconfig, node_name;
  bool dry_run = false;
};

int prepare_now(const PrepareOptions& options) {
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
       .handler = from_name<HandlerSetup>(options.handler).value_or(HandlerSetup::leave),
       .restart_timeout = Seconds(options.node.timeout_seconds - scan.timeout_seconds),
       .executor = {.dry_run = options.dry_run, .warn = warn},
       .print = [](const std::string& line) { std::ignore = print(printable(line) + "\n", kExitFine); },
       .print_edit =
           [](const Plan& plan) { std::ignore = print(render_plan(Terminal::detect(), plan), kExitFine); }});
  return result.error.empty() ? kExitFine
                              : print_error(result.error, result.is_fatal ? kExitProblem : kExitFine);
}

// Another program may serve a node that is only watched, and then owns its runtime's configuration.
void wait_until_served(const PrepareOptions& options) {
  const AssignmentRules rules{.mode = from_name<AgentMode>(options.mode).value_or(AgentMode::watch),
                              .follows_mode_label = true};
  Lifecycle lifecycle;
  bool has_told = false;
  keep_watching_labels({options.kubeconfig, options.node_name}, lifecycle, [&](const NodeLabels& labels) {
    if (choose_assignment(rules, &labels, {}).mode != AgentMode::watch) return lifecycle.stop();
    if (!std::exchange(has_told, true))
      std::ignore = print("Nothing changes until the label gpunode/mode says plugin or dra.\n", kExitFine);
  });
}

int run_prepare(const PrepareOptions& options) {
  if (!options.directory.starts_with('/'))
    return print_error(fmt::format("--folder {}: it is not an absolute path", options.directory), kExitUsage);
  if (options.mode.empty()) return prepare_now(options);
  if (!is_object_name(options.node_name))
    return print_error(
        fmt::format("--node-name (NODE_NAME): '{}' is not the name of a Node", options.node_name),
        kExitUsage);
  if (const Result<ApiAccess> access = read_api_access(options.kubeconfig); !access)
    return print_error("--mode needs the API server: " + access.error().message, kExitUsage);
  wait_until_served(options);
  if (const int code = prepare_now(options); code != kExitFine) return code;
  // The kubelet would start a container that ends again.
  while (true) ::pause();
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
  command.choice("--handler", {"leave", "closed", "open"}, options->handler,
                 "Whether the nvidia handler gives GPUs to a pod that asked for none (default: leave)");
  command.choice("--mode", {"watch", "plugin", "dra"}, options->mode,
                 "As the agent's: wait while the node is only watched, then prepare it and keep running");
  command.text("--node-name", "NAME", options->node_name, "The name of the Node, for --mode")
      .from_environment("NODE_NAME");
  command.text("--kubeconfig", "FILE", options->kubeconfig,
               "How to reach the API server (default: the pod's service account)");
  command.flag("--dry-run", options->dry_run, "Only say what would change");
  declare_node(command, options->node);
}

}  // namespace gpunode
