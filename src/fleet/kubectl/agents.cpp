#include "fleet/kubectl/agents.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/documents.h"
#include "base/format.h"
#include "base/parallel.h"
#include "host/process.h"

namespace gpunode {
namespace {

// Only these fields are printed: whole objects would be tens of megabytes in a large cluster.
constexpr const char* kNodeColumns =
    R"(--output=jsonpath={range .items[*]}{.metadata.name}{"\t"}{.status.capacity.nvidia\.com/gpu}{"\t"})"
    R"({.metadata.labels.nvidia\.com/gpu\.count}{"\t"}{.metadata.labels.nvidia\.com/gpu\.present}{"\n"}{end})";
constexpr const char* kAgentColumns =
    R"(--output=jsonpath={range .items[*]}{.spec.nodeName}{"\t"}{.metadata.namespace}{"\t"}{.metadata.name})"
    R"({"\t"}{.spec.hostPID}{"\t"}{.status.containerStatuses[?(@.name=="agent")].state}{"\t"})"
    R"({.spec.containers[?(@.name=="agent")].args}{"\n"}{end})";
constexpr size_t kAgentColumnCount = 6;
constexpr int kAgentUsageExitCode = 2;

Strings agent_pods_in(const std::string& agent_namespace) {
  return {"pods", "--selector=app.kubernetes.io/name=gpunode",
          agent_namespace.empty() ? "--all-namespaces" : "--namespace=" + agent_namespace};
}

std::string problem_of_container(const Tree& state) {
  if (!state["running"].is_null()) return {};
  const std::string& reason = state[state["waiting"].is_null() ? "terminated" : "waiting"]["reason"].text();
  return fmt::format("its agent is not running{}", reason.empty() ? "" : ": " + reason);
}

void record_agent(const Views& row, ClusterNode& node) {
  // Anyone can give a pod the agent's label, so only a pod with hostPID counts. During a rollout a node can
  // have two agents, and the first that is running is kept.
  if (row[3] != "true" || node.agent_problem.empty()) return;
  node.agent_namespace = row[1];
  node.agent_pod = row[2];
  node.agent_problem = problem_of_container(parse_json(row[4]).value_or(Tree()));
  node.agent_flags.clear();
  const Strings arguments = parse_json(row[5]).value_or(Tree()).texts();
  for (const std::string flag : {"--root", "--driver-root", "--kubelet-root", "--hook-path"}) {
    if (const std::string value = option_value(arguments, {flag}); !value.empty())
      node.agent_flags.push_back(fmt::format("{}={}", flag, value));
  }
}

Result<CommandResult> ask_agent(const Kubectl& kubectl, const ClusterNode& node, Strings command) {
  if (!node.agent_problem.empty()) return fail(node.agent_problem, EIO);
  command.insert(command.begin(), "gpunode");
  for (const std::string& flag : node.agent_flags) {
    if (flag.starts_with("--root=") || flag.starts_with("--driver-root=")) command.push_back(flag);
  }
  command.push_back(fmt::format("--timeout={:.1f}", timeout_on_node(kubectl)));
  Result<CommandResult> answer = kubectl.run(exec_in_agent(node, command, false));
  if (answer && answer->output.empty()) return fail(error_of_exec(*answer));
  return answer;
}

NodeAnswer ask_for_report(const Kubectl& kubectl, const ClusterNode& node, const Strings& command) {
  const Result<NodeAnswer> read =
      ask_agent(kubectl, node, command)
          .and_then([](const CommandResult& answer) { return parse_json(answer.output); })
          .and_then([](const Tree& document) { return read_answer(document, Policy()); });
  NodeAnswer answer = read ? *read : NodeAnswer{.reason = read.error().message};
  answer.node = node.name;  // the Node's name, which may differ from the host name
  return answer;
}

}  // namespace

Result<std::vector<ClusterNode>> find_cluster_nodes(const Kubectl& kubectl, const NodeFilter& filter) {
  Strings for_nodes = {"nodes", kNodeColumns};
  Strings for_agents = agent_pods_in(filter.agent_namespace);
  for_agents.emplace_back(kAgentColumns);
  if (!filter.selector.empty()) for_nodes.push_back("--selector=" + filter.selector);
  if (!filter.name.empty()) {
    for_nodes.push_back("--field-selector=metadata.name=" + filter.name);
    for_agents.push_back("--field-selector=spec.nodeName=" + filter.name);
  }
  const Result<std::string> node_rows = kubectl.get(for_nodes);
  if (!node_rows) return fail(node_rows.error());
  const Result<std::string> agent_rows = kubectl.get(for_agents);
  if (!agent_rows) return fail(agent_rows.error());

  std::vector<ClusterNode> nodes;
  std::map<std::string_view, size_t> places;
  for (const std::string_view line : lines(*node_rows)) {
    const Views row = split(line, '\t');
    const auto is_a_claim = [](std::string_view cell) { return cell == "true" || to_integer(cell) > 0; };
    places[row[0]] = nodes.size();
    nodes.push_back({.name = std::string(row[0]),
                     .claims_gpus = std::any_of(row.begin() + 1, row.end(), is_a_claim),
                     .agent_problem = "it has no gpunode agent"});
  }
  for (const std::string_view line : lines(*agent_rows)) {
    const Views row = split(line, '\t');
    if (const auto place = places.find(row[0]); place != places.end() && row.size() == kAgentColumnCount)
      record_agent(row, nodes[place->second]);
  }
  if (!filter.name.empty() || std::ranges::all_of(nodes, &ClusterNode::claims_gpus)) return nodes;
  // Under DRA a node has no capacity of GPUs. A cluster without DRA has no such API.
  const std::string publishers =
      kubectl
          .get({"resourceslices", "--field-selector=spec.driver=gpu.nvidia.com",
                R"(--output=jsonpath={range .items[*]}{.spec.nodeName}{"\n"}{end})"})
          .value_or("");
  for (const std::string_view name : lines(publishers)) {
    if (const auto place = places.find(name); place != places.end()) nodes[place->second].claims_gpus = true;
  }
  return nodes;
}

Result<std::string> find_agent_image(const Kubectl& kubectl, const std::string& agent_namespace) {
  const Result<std::vector<Strings>> rows =
      list_fields(kubectl, agent_pods_in(agent_namespace),
                  {".spec.hostPID", R"(.spec.containers[?(@.name=="agent")].image)"});
  if (!rows) return fail(rows.error());
  std::map<std::string, size_t> counts;
  for (const Strings& row : *rows) {
    if (row[0] == "true" && !row[1].empty()) ++counts[row[1]];
  }
  if (counts.empty()) return fail("no gpunode agent was found to take the image of");
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

Strings remove_unrelated_nodes(std::vector<ClusterNode>& nodes) {
  const auto is_unrelated = [](const ClusterNode& node) {
    return node.agent_pod.empty() && !node.claims_gpus;
  };
  Strings names;
  for (const ClusterNode& node : nodes) {
    if (is_unrelated(node)) names.push_back(node.name);
  }
  std::erase_if(nodes, is_unrelated);
  return names;
}

Strings exec_in_agent(const ClusterNode& node, const Strings& command, bool has_input) {
  Strings arguments = {"exec", "--namespace=" + node.agent_namespace, "--container=agent",
                       "pod/" + node.agent_pod, "--"};
  if (has_input) arguments.insert(arguments.begin() + 1, "--stdin");
  arguments.insert(arguments.end(), command.begin(), command.end());
  return arguments;
}

Error error_of_exec(const CommandResult& result) {
  return {.code = result.exit_code == kAgentUsageExitCode ? EINVAL : code_of_failure(result),
          .message = last_kubectl_error(result)};
}

double timeout_on_node(const Kubectl& kubectl) {
  constexpr double kTimeForKubectl = 15;
  return std::max({kubectl.timeout_seconds / 3, kubectl.timeout_seconds - kTimeForKubectl, 0.1});
}

ClusterReports collect_cluster_reports(const Kubectl& kubectl, const std::vector<ClusterNode>& nodes,
                                       size_t parallel, const Strings& command) {
  std::vector<NodeAnswer> answers(nodes.size());
  for_each_in_parallel(nodes.size(), parallel,
                       [&](size_t at) { answers[at] = ask_for_report(kubectl, nodes[at], command); });
  ClusterReports reports;
  for (size_t at = 0; at < nodes.size(); ++at) {
    const ClusterNode& node = nodes[at];
    if (!node.claims_gpus && std::ranges::count(answers[at].faults, "no-gpu", &NodeFault::id) > 0) {
      reports.without_gpu.push_back(node.name);
    } else {
      reports.roll.add_answer(node.name, std::move(answers[at]));
    }
  }
  return reports;
}

}  // namespace gpunode
