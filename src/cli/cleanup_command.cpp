#include <memory>
#include <tuple>

#include "base/format.h"
#include "base/path.h"
#include "cleanup/cluster_cleanup.h"
#include "cleanup/node_cleanup.h"
#include "cli/commands.h"
#include "cli/observe.h"
#include "cli/terminal.h"
#include "kube/api_client.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

struct CleanupOptions {
  NodeOptions node{.timeout_seconds = 60};
  std::string directory{kPreparedDirectory};
  std::string kubelet_root = "/var/lib/kubelet";
  std::string kubeconfig, node_name, pod_template;
  bool keeps_installation = false, dry_run = false;
};

void print_cleanup_line(const std::string& line) { std::ignore = print(printable(line) + "\n", kExitFine); }

int run_cluster_cleanup(const CleanupOptions& options) {
  const auto [space, name] = cut(options.pod_template, "/");
  if (!is_object_name(space) || !is_object_name(name))
    return print_error(fmt::format("--cluster: '{}' is not NAMESPACE/NAME", options.pod_template),
                       kExitUsage);
  const Result<void> done =
      clean_up_cluster({options.kubeconfig, std::string(space), std::string(name), options.dry_run},
                       Seconds(options.node.timeout_seconds), print_cleanup_line);
  if (done) return kExitFine;
  return print_error(done.error().message, done.error().code == ETIMEDOUT ? kExitUnknown : kExitProblem);
}

int run_cleanup(const CleanupOptions& options) {
  if (!options.pod_template.empty()) return run_cluster_cleanup(options);
  for (const auto& [flag, path] :
       {std::pair("--folder", options.directory), std::pair("--kubelet-root", options.kubelet_root)}) {
    if (!path.starts_with('/'))
      return print_error(fmt::format("{} {}: it is not an absolute path", flag, path), kExitUsage);
  }
  if ((!options.node_name.empty() || !options.kubeconfig.empty()) && !is_object_name(options.node_name))
    return print_error(fmt::format("--node-name: '{}' is not the name of a Node", options.node_name),
                       kExitUsage);
  const Result<Snapshot> snapshot = observe(options.node, Scope::everything);
  const Result<Host> host = Host::open(options.node.root);
  if (!snapshot || !host)
    return print_error((snapshot ? host.error() : snapshot.error()).message, kExitUsage);
  const Strings problems = clean_up_node(*host, *snapshot,
                                         {.directory = clean_path(options.directory),
                                          .kubelet_root = options.kubelet_root,
                                          .keeps_installation = options.keeps_installation,
                                          .kubeconfig = options.kubeconfig,
                                          .node_name = options.node_name,
                                          .executor = {.dry_run = options.dry_run, .keeps_journal = false},
                                          .print = print_cleanup_line});
  for (const std::string& problem : problems) std::ignore = print_error(problem, kExitProblem);
  return problems.empty() ? kExitFine : kExitProblem;
}

}  // namespace

void declare_cleanup(Arguments program) {
  const auto options = std::make_shared<CleanupOptions>();
  Arguments command =
      program.command("cleanup", "Remove what prepare and the agent left on a Kubernetes node",
                      [options] { return run_cleanup(*options); });
  command.flag("--dry-run", options->dry_run, "Only say what would be removed, or what is in the way");
  command.text("--folder", "DIR", options->directory,
               fmt::format("Where prepare copied gpunode to (default: {})", options->directory));
  command.flag("--keep-installation", options->keeps_installation,
               "Leave the program, the runtime's configuration and the state, as for a package");
  command.text("--kubelet-root", "DIR", options->kubelet_root,
               fmt::format("The kubelet's --root-dir (default: {})", options->kubelet_root));
  const Flag node = command.text("--node-name", "NAME", options->node_name,
                                 "Also remove gpunode's labels, annotations and condition from this Node");
  command.text("--kubeconfig", "FILE", options->kubeconfig,
               "How to reach the API server (default: the pod's service account)");
  command
      .text("--cluster", "NAMESPACE/NAME", options->pod_template,
            "As the chart's hook: stop a release, and run this PodTemplate on each of its nodes")
      .excludes(node);
  declare_node(command, options->node);
}

}  // namespace gpunode
