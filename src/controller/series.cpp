#include "controller/series.h"

#include "metrics/exposition.h"

namespace gpunode {

std::string controller_series(const CachedView& view, const ControllerRules& rules,
                              const ControllerStatus& status) {
  std::string text;
  const auto gauge = [&](std::string_view name, std::string_view help) {
    return Family(text, name, "gauge", help);
  };
  const auto flag = [&](std::string_view name, std::string_view help, bool is_set) {
    gauge(name, help).add({}, is_set ? 1 : 0);
  };
  flag("gpunode_controller_up", "1 while the controller follows the nodes", view.is_current);
  flag("gpunode_controller_holds_lease", "1 while this controller is the one at work",
       Clock::now() < status.lease_held_until);
  flag("gpunode_controller_breaker_open", "1 while the breaker stops new repairs", status.is_breaker_open);
  Family(text, "gpunode_controller_evictions_total", "counter", "Pods that this controller has evicted")
      .add({}, status.evictions);
  Family(text, "gpunode_controller_api_failures_total", "counter",
         "Calls that the API server refused or did not answer")
      .add({}, status.failed_calls);
  const ClusterView& cluster = view.cluster;
  gauge("gpunode_controller_nodes", "GPU nodes").add({}, cluster.gpu_nodes);
  gauge("gpunode_controller_budget", "Nodes that may be under repair at once")
      .add({}, budget_of(rules, cluster.gpu_nodes));
  gauge("gpunode_controller_nodes_under_repair", "Nodes that count against the budget")
      .add({}, count_under_repair(cluster));

  Family phases =
      gauge("gpunode_repair_phase_seconds", "For each node that is not in service, the time in its phase");
  for (const WatchedNode& node : cluster.nodes) {
    const RepairState& state = node.state;
    if (node.is_state_damaged)
      phases.add({{"node", node.name}, {"phase", name_of(RepairPhase::needs_person)}}, 0);
    if (state.phase != RepairPhase::in_service)
      phases.add({{"node", node.name}, {"phase", name_of(state.phase)}, {"cause", state.cause}},
                 cluster.now - state.since);
  }
  Family silent =
      gauge("gpunode_agent_silent_seconds", "For each node whose agent is silent, the age of its heartbeat");
  for (const WatchedNode& node : view.silent)
    silent.add({{"node", node.name}}, cluster.now - node.heartbeat.value_or(0));
  return text;
}

}  // namespace gpunode
