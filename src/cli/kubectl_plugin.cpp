#include <algorithm>
#include <memory>
#include <tuple>

#include "base/documents.h"
#include "base/format.h"
#include "base/parallel.h"
#include "cli/commands.h"
#include "cli/fleet_command.h"
#include "cli/history_output.h"
#include "cli/network_job_command.h"
#include "cli/options.h"
#include "cli/pending_output.h"
#include "cli/repairs_view.h"
#include "fleet/host_range.h"
#include "fleet/kubectl/agents.h"
#include "kube/api_client.h"

namespace gpunode {
namespace {

constexpr size_t kMaxParallel = 128;

struct PluginOptions {
  Kubectl kubectl;
  NodeFilter nodes;
  std::string target, pod_namespace, since;
  size_t parallel = 16;
  bool json = false;
  FleetOutput fleet;

  [[nodiscard]] std::string output_flag() const { return json ? "--output=json" : "--output=text"; }
};

int print_failure(const Error& error) {
  return print_error(error.message, error.code == EINVAL ? kExitUsage : kExitUnknown);
}

// A node's output is untrusted, and must not send control characters to the terminal.
std::string printable_lines(std::string_view text) {
  Strings kept;
  for (const std::string_view line : split(text, '\n')) kept.push_back(printable(line));
  return join(kept, "\n");
}

int relay_from_node(const PluginOptions& options, const std::string& name, const Strings& command,
                    std::string_view sought = "node") {
  if (!is_object_name(name))
    return print_error(fmt::format("'{}' is not the name of a {}", name, sought), kExitUsage);
  const Result<std::vector<ClusterNode>> nodes =
      find_cluster_nodes(options.kubectl, {.name = name, .agent_namespace = options.nodes.agent_namespace});
  if (!nodes) return print_failure(nodes.error());
  if (nodes->empty()) return print_error(fmt::format("there is no {} named {}", sought, name), kExitUsage);
  const Result<CommandResult> answer = ask_agent(options.kubectl, nodes->front(), command);
  if (!answer)
    return print_failure({answer.error().code, fmt::format("node {}: {}", name, answer.error().message)});
  return print(printable_lines(answer->output), std::min(answer->exit_code, kExitUnknown));
}

int diagnose_pod(const PluginOptions& options, const Tree& pod) {
  const std::string name = pod["metadata"]["namespace"].text() + "/" + pod["metadata"]["name"].text();
  // The kubelet gives up on such a pod before any runtime hears of it, so its node shows nothing.
  if (pod["status"]["phase"].text() == "Pending") {
    if (const std::optional<PendingPod> pending = find_missing_runtime_class(options.kubectl, pod))
      return show_pending(pod, *pending, options.json);
  }
  if (const std::string& node = pod["spec"]["nodeName"].text(); !node.empty())
    return relay_from_node(options, node, {"doctor", "--pod=" + name, options.output_flag()});
  return show_pending(pod, explain_unscheduled(options.kubectl, pod), options.json);
}

int run_plugin_doctor(const PluginOptions& options) {
  if (options.target.empty())
    return print_error("name a pod or a node. See `kubectl gpunode doctor --help`.", kExitUsage);
  auto [kind, name] = cut(options.target, "/");
  if (!contains(options.target, "/")) std::swap(kind, name);
  const Strings on_node = {"doctor", options.output_flag()};
  if (kind == "node" || kind == "nodes") return relay_from_node(options, std::string(name), on_node);
  // Anything else before a slash is a namespace, as doctor's findings write it.
  const bool has_namespace = !kind.empty() && kind != "pod" && kind != "pods";
  const std::string pod_namespace = has_namespace ? std::string(kind) : options.pod_namespace;
  if (!is_object_name(name))
    return print_error(fmt::format("'{}' is not the name of a pod or node", options.target), kExitUsage);
  Strings arguments = {fmt::format("pod/{}", name), "--ignore-not-found", "--output=json"};
  if (!pod_namespace.empty()) arguments.push_back("--namespace=" + pod_namespace);
  const Result<std::string> pod = options.kubectl.get(arguments);
  if (!pod) return print_failure(pod.error());
  if (const Result<Tree> found = parse_json(*pod)) return diagnose_pod(options, *found);
  const std::string sought =
      fmt::format("pod in {}", pod_namespace.empty() ? "this namespace" : pod_namespace);
  if (!kind.empty()) return print_error(fmt::format("there is no {} named {}", sought, name), kExitUsage);
  return relay_from_node(options, std::string(name), on_node, sought + ", and no node,");
}

void print_left_out(const Strings& nodes, std::string_view why) {
  if (nodes.empty()) return;
  Views names(nodes.begin(), nodes.end());
  std::ranges::sort(names, host_comes_before);
  std::ignore = print_error(fmt::format("left out, {}: {}", why, fold_hosts(names)), kExitFine);
}

Result<std::vector<ClusterNode>> nodes_to_ask(const PluginOptions& options) {
  Result<std::vector<ClusterNode>> nodes = find_cluster_nodes(options.kubectl, options.nodes);
  if (!nodes) return nodes;
  if (nodes->empty()) return fail("no node matches");
  print_left_out(remove_unrelated_nodes(*nodes), "with no gpunode agent and no sign of a GPU");
  if (nodes->empty()) return fail("no node has a gpunode agent", EIO);
  return nodes;
}

std::string node_named_by(const std::string& target) {
  return replace_all(replace_all(target, "nodes/", ""), "node/", "");
}

int run_plugin_ps(const PluginOptions& options) {
  const Strings command = {"ps", options.output_flag()};
  if (!options.target.empty()) return relay_from_node(options, node_named_by(options.target), command);
  const Result<std::vector<ClusterNode>> nodes = nodes_to_ask(options);
  if (!nodes) return print_failure(nodes.error());
  std::vector<Result<CommandResult>> answers(nodes->size());
  for_each_in_parallel(nodes->size(), options.parallel,
                       [&](size_t at) { answers[at] = ask_agent(options.kubectl, (*nodes)[at], command); });
  int code = kExitFine;
  Strings sections;
  Tree list = Tree::List();
  for (size_t at = 0; at < answers.size(); ++at) {
    const ClusterNode& node = (*nodes)[at];
    const Result<CommandResult>& answer = answers[at];
    const Result<Tree> document = !answer        ? fail(answer.error())
                                  : options.json ? parse_json(answer->output)
                                                 : Tree();
    // On a node with no GPU, ps fails for lack of a driver, which is expected.
    if (!document || (answer->exit_code != kExitFine && node.claims_gpus)) code = kExitUnknown;
    const std::string problem = document ? "" : document.error().message;
    list.push(Tree::object(
        {{"node", node.name}, {"ps", document.value_or(Tree())}, {"error", Tree::text_or_null(problem)}}));
    sections.push_back(
        fmt::format("{}\n{}", Terminal::detect().paint(Tone::bold, "node/" + printable(node.name)),
                    printable_lines(document ? answer->output : "did not answer: " + problem + "\n")));
  }
  if (!options.json) return print(join(sections, "\n"), code);
  return print_json(Tree::object({{"schema", "gpunode.cluster-ps/1"}, {"nodes", list}}), code);
}

int show_answers(const PluginOptions& options, const Strings& command) {
  const Result<std::vector<ClusterNode>> nodes = nodes_to_ask(options);
  if (!nodes) return print_failure(nodes.error());
  ClusterReports reports = collect_cluster_reports(options.kubectl, *nodes, options.parallel, command);
  print_left_out(reports.without_gpu, "with no GPU");
  if (reports.without_gpu.size() == nodes->size())
    return print_error("no node has an NVIDIA GPU", kExitProblem);
  return show_fleet(group_fleet(std::move(reports.roll), {}, Policy()), options.fleet);
}

int run_plugin_fleet(const PluginOptions& options) {
  return show_answers(options, {"doctor", "--output=json"});
}

int run_plugin_history(const PluginOptions& options) {
  const bool is_of_one = !options.target.empty();
  if (is_of_one && (options.fleet.format == "html" || !options.fleet.html_file.empty()))
    return print_error("the page is of many nodes: name none", kExitUsage);
  Strings command = {"history", "--output=" + (is_of_one ? options.fleet.format : "json")};
  if (!options.since.empty()) command.push_back("--since=" + options.since);
  return is_of_one ? relay_from_node(options, node_named_by(options.target), command)
                   : show_answers(options, command);
}

// As with kubectl itself, these may come before the command or after it.
Arguments with_access_flags(Arguments command, PluginOptions& options) {
  command.text("-n,--namespace", "NAME", options.pod_namespace, "The namespace of POD, or of the Job");
  command.text("--context", "NAME", options.kubectl.context, "The kubeconfig's context to use");
  command.text("--kubeconfig", "FILE", options.kubectl.kubeconfig, "The kubeconfig to use");
  command.text("--agent-namespace", "NAME", options.nodes.agent_namespace,
               "Where the agents are (default: any)");
  return command;
}

Arguments with_cluster_flags(Arguments command, PluginOptions& options) {
  with_access_flags(command, options)
      .seconds("--timeout", options.kubectl.timeout_seconds, "Time allowed for each node (default: 60)");
  return command;
}

Flag declare_many_nodes(Arguments command, PluginOptions& options) {
  const auto take = [&options](const std::string& text) {
    options.parallel = to_unsigned(text).value_or(0);
    const bool fits = options.parallel >= 1 && options.parallel <= kMaxParallel;
    return fits ? "" : fmt::format("'{}' is not a number from 1 to {}", text, kMaxParallel);
  };
  command.custom("--parallel", "N", take, "How many nodes are asked at a time (default: 16)");
  return command.text("-l,--selector", "LABELS", options.nodes.selector, "Only the nodes with these labels");
}

}  // namespace

void declare_kubectl_plugin(Arguments program) {
  const auto options = std::make_shared<PluginOptions>();
  const auto add = [&](const char* name, const char* description, int (*run)(const PluginOptions&)) {
    return with_cluster_flags(program.command(name, description, [options, run] { return run(*options); }),
                              *options);
  };
  with_cluster_flags(program, *options);

  Arguments doctor =
      add("doctor", "Name the root cause on a pod's node or on a node, or why a pod is Pending",
          run_plugin_doctor);
  const Flag target =
      doctor.text("TARGET", "POD|NODE", options->target, "A name, NAMESPACE/POD, pod/NAME or node/NAME");
  const auto take_pod = [options](const std::string& text) {
    options->target = contains(text, "/") ? text : "pod/" + text;
    return "";
  };
  doctor.custom("--pod", "[NS/]NAME", take_pod, "The pod, as `gpunode doctor` takes it").excludes(target);
  declare_output(doctor, options->json);

  Arguments ps = add("ps", "List the GPU processes of one node, or of all", run_plugin_ps);
  ps.text("NODE", "NAME", options->target, "Only this node").excludes(declare_many_nodes(ps, *options));
  declare_output(ps, options->json);

  Arguments repairs =
      add("repairs", "Show each node's repair, and the breaker",
          [](const PluginOptions& given) { return show_repairs(given.kubectl, given.nodes, given.json); });
  repairs.text("-l,--selector", "LABELS", options->nodes.selector, "Only the nodes with these labels");
  declare_output(repairs, options->json);

  const Arguments fleet =
      add("fleet", "Group all nodes' faults by cause, and show the odd nodes out", run_plugin_fleet);
  declare_many_nodes(fleet, *options);
  declare_fleet_output(fleet, options->fleet);

  Arguments history =
      add("history", "List what happened on one node or on all, and the GPUs that keep failing",
          run_plugin_history);
  history.text("NODE", "NAME", options->target, "Only this node")
      .excludes(declare_many_nodes(history, *options));
  declare_since(history, [options](const std::string& text, const HistoryQuestion& /*parsed*/) {
    options->since = text;
  });
  declare_fleet_output(history, options->fleet);

  const auto cluster = [options] {
    return ClusterChoice{options->kubectl, options->nodes, options->pod_namespace};
  };
  with_access_flags(declare_network_job(program, cluster), *options)
      .text("-l,--selector", "LABELS", options->nodes.selector, "Only the nodes with these labels");
}

}  // namespace gpunode
