#include "cli/kubectl_agents.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "base/documents.h"
#include "base/format.h"
#include "cli/options.h"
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

std::string problem_of_container(const Tree& state) {
  if (!state["running"].is_null()) return {};
  const std::string& reason = state[state["waiting"].is_null() ? "terminated" : "waiting"]["reason"].text();
  return fmt::format("its agent is not running{}", reason.empty() ? "" : ": " + reason);
}

void note_agent(const Views& row, ClusterNode& node) {
  // Anyone may give a pod this label, but not the node's PID namespace. In a rollout there can be two.
  if (row[3] != "true" || node.agent_problem.empty()) return;
  node.agent_namespace = row[1];
  node.agent_pod = row[2];
  node.agent_problem = problem_of_container(parse_json(row[4]).value_or(Tree()));
  node.view.clear();
  const Strings arguments = parse_json(row[5]).value_or(Tree()).texts();
  for (const std::string flag : {"--root", "--driver-root"}) {
    if (const std::string value = option_value(arguments, {flag}); !value.empty())
      node.view.push_back(fmt::format("{}={}", flag, value));
  }
}

}  // namespace

Result<std::vector<ClusterNode>> find_cluster_nodes(const Kubectl& kubectl, const NodeChoice& choice) {
  Strings for_nodes = {"nodes", kNodeColumns};
  Strings for_agents = {
      "pods", kAgentColumns, "--selector=app.kubernetes.io/name=gpunode",
      choice.agent_namespace.empty() ? "--all-namespaces" : "--namespace=" + choice.agent_namespace};
  if (!choice.selector.empty()) for_nodes.push_back("--selector=" + choice.selector);
  if (!choice.name.empty()) {
    for_nodes.push_back("--field-selector=metadata.name=" + choice.name);
    for_agents.push_back("--field-selector=spec.nodeName=" + choice.name);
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
      note_agent(row, nodes[place->second]);
  }
  return nodes;
}

Result<KubectlAnswer> ask_agent(const Kubectl& kubectl, const ClusterNode& node, const Strings& command) {
  if (!node.agent_problem.empty()) return fail(node.agent_problem, EIO);
  Strings arguments = {
      "exec",   "--namespace=" + node.agent_namespace, "--container=agent", "pod/" + node.agent_pod, "--",
      "gpunode"};
  arguments.insert(arguments.end(), command.begin(), command.end());
  arguments.insert(arguments.end(), node.view.begin(), node.view.end());
  constexpr double kTimeForKubectl = 15;
  // A hung driver is then reported by the node, in time.
  arguments.push_back(
      fmt::format("--timeout={:.1f}",
                  std::max({kubectl.timeout_seconds / 3, kubectl.timeout_seconds - kTimeForKubectl, 0.1})));
  Result<KubectlAnswer> answer = kubectl.run(arguments);
  if (answer && answer->output.empty())
    return fail(answer->complaint(), answer->code == kExitUsage ? EINVAL : EIO);
  return answer;
}

void for_each_side_by_side(size_t count, size_t width, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(count, width)) {
    threads.emplace_back([&] {
      for (size_t at = next++; at < count; at = next++) work(at);
    });
  }
}

}  // namespace gpunode
