#include "base/format.h"
#include "fleet/groups.h"

namespace gpunode {

// An NVLink domain may be partitioned on purpose. So only a node that is divided, or that has a clique to
// itself, has a fault.
void compare_cliques(Fleet& fleet, const HardwareGroup& hardware_group, const Policy& policy) {
  const Severity severity = policy.severity_of(kCliqueSplit, Severity::warning);
  const auto raise = [&](size_t node, std::string summary) {
    if (severity != Severity::info)
      add_node_fault({kCliqueSplit, severity, std::move(summary), {}, Impact::network}, fleet.nodes[node]);
  };
  std::map<std::string, NodesByText> domains;
  for (const size_t node : hardware_group.nodes) {
    const std::optional<NodeNetwork>& network = fleet.nodes[node].network;
    if (!network || network->cliques.empty()) continue;
    const Strings& cliques = network->cliques;
    if (cliques.size() > 1) {
      raise(node, "its GPUs are in different cliques: " + join(cliques));
    } else {
      domains[std::string(cut(cliques.front(), ".").first)][cliques.front()].push_back(node);
    }
  }
  for (const auto& [uuid, by_clique] : domains) {
    const NodeGroups cliques = largest_first(by_clique);
    const NodeGroup& usual = cliques.front();
    for (const NodeGroup& clique : cliques) {
      if (!is_odd(clique, usual)) continue;
      if (clique.nodes.size() == 1) {
        raise(clique.nodes.front(),
              fmt::format("it is alone in clique {}, and {} nodes of its NVLink domain are in clique {}",
                          clique.text, usual.nodes.size(), cut(usual.text, ".").second));
      } else {
        fleet.odd.push_back({hardware_group.gpu_model, "nvlink_clique", clique.text,
                             std::string(cut(usual.text, ".").second), clique.nodes});
      }
    }
  }
}

}  // namespace gpunode
