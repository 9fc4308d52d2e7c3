#include <algorithm>
#include <set>
#include <tuple>

#include "base/format.h"
#include "fleet/groups.h"

// Compares the RDMA ports of like nodes. docs/fleet.md has the rules.
namespace gpunode {
namespace {

// A way in which a port can be bad.
struct PortTrouble {
  FleetPortState state;
  const char *node_id, *fabric_id;  // what a node calls it, and what it is on many nodes
  const char *is, *look_at;

  // A node takes one port that waits among active ones for down.
  [[nodiscard]] bool is_called(const std::string& id) const {
    return id == node_id || (state == FleetPortState::unconfigured && id == "rdma-port-down");
  }
};
constexpr PortTrouble kDownPorts{FleetPortState::down, "rdma-port-down", kRailDown, "is down", "its switch"};
constexpr PortTrouble kSlowPorts{FleetPortState::active, "rdma-link-slow", kRailSlow, "is slow",
                                 "its switch's settings"};
constexpr PortTrouble kUnmanagedPorts{FleetPortState::unconfigured, "rdma-no-subnet-manager",
                                      kFabricUnmanaged, "has no subnet manager", "that rail's manager"};

struct PortOfNode {
  size_t node;
  const FleetPort* port;
};
using PortsOfNodes = std::vector<PortOfNode>;
using PortsByNode = std::map<size_t, Strings>;  // their addresses
using Rates = std::pair<int32_t, int32_t>;      // a port's own, and the usual one

// The same port of like nodes. A card that is missing shifts the rails' numbers, but not the addresses.
struct RailPlace {
  PortsOfNodes ports;
  size_t working = 0;      // as compute ports
  int32_t usual_gbps = 0;  // the most common among those
  size_t at_usual_gbps = 0;
  std::string name;
};

// The most frequent key, and of equals the greatest, with its count.
std::pair<int32_t, size_t> most_frequent(const std::map<int32_t, size_t>& counts) {
  std::pair<int32_t, size_t> best;
  for (const auto& entry : counts) {
    if (entry.second >= best.second) best = entry;
  }
  return best;
}

void describe_place(RailPlace& place) {
  std::map<int32_t, size_t> rates;
  std::map<int32_t, size_t> rails;
  for (const auto& [node, port] : place.ports) {
    if (!port->rail) continue;
    ++rails[port->rail.value_or(0)];
    if (port->state != FleetPortState::active) continue;
    ++place.working;
    ++rates[port->gbps];
  }
  std::tie(place.usual_gbps, place.at_usual_gbps) = most_frequent(rates);
  place.name = fmt::format("rail {} ({})", most_frequent(rails).first, place.ports.front().port->address);
}

const std::vector<FleetPort>& fleet_ports_of(const NodeAnswer& node) {
  static const std::vector<FleetPort> none;
  return node.network ? node.network->ports : none;
}

// Nodes with as many GPUs of one model, and the same board for their traffic.
class LikeNodes {
 public:
  LikeNodes(Fleet& fleet, const Policy& policy, std::string gpu_model, NodeGroup group)
      : fleet_(&fleet), policy_(&policy), gpu_model_(std::move(gpu_model)), group_(std::move(group)) {
    std::map<std::pair<std::string_view, int32_t>, RailPlace> places;
    for (const size_t node : group_.nodes) {
      for (const FleetPort& port : fleet_ports_of(fleet.nodes[node])) {
        if (port.board == group_.text) places[{port.address, port.number}].ports.push_back({node, &port});
      }
    }
    for (auto& [where, place] : places) {
      if (std::ranges::none_of(place.ports, [](const PortOfNode& one) { return one.port->rail.has_value(); }))
        continue;
      describe_place(place);
      places_.push_back(std::move(place));
    }
  }

  void compare() {
    if (places_.empty()) return;
    find_missing_ports();
    find_unmanaged_nodes();
    for (const PortTrouble* trouble : {&kDownPorts, &kSlowPorts, &kUnmanagedPorts}) find_bad_ports(*trouble);
    list_odd("adapter_firmware", SIZE_MAX, [](const FleetPort& port) { return port.firmware; });
    // Tenants have a partition each, so only a few nodes with another key are odd.
    list_odd("partition_key", many(), [](const FleetPort& port) {
      return port.partition_key ? fmt::format("{:#06x}", *port.partition_key) : "";
    });
  }

 private:
  [[nodiscard]] size_t many() const { return many_of(group_.nodes.size()); }

  [[nodiscard]] NodeGroups group_by_ports(std::string (*text_of)(const FleetPort&)) const {
    NodesByText by_text;
    for (const size_t node : group_.nodes) {
      std::set<std::string> values;
      for (const FleetPort& port : fleet_ports_of(fleet_->nodes[node])) {
        if (port.rail && port.board == group_.text) values.insert(text_of(port));
      }
      values.erase("");
      if (!values.empty()) by_text[join(Strings(values.begin(), values.end()), " + ")].push_back(node);
    }
    return largest_first(by_text);
  }

  void list_odd(const char* what, size_t fewer_than, std::string (*text_of)(const FleetPort&)) {
    const NodeGroups groups = group_by_ports(text_of);
    for (const NodeGroup& group : groups) {
      if (is_odd(group, groups.front()) && group.nodes.size() < fewer_than)
        fleet_->odd.push_back({gpu_model_, what, group.text, groups.front().text, group.nodes});
    }
  }

  void warn_of(size_t node, const char* id, std::string summary, Strings addresses = {}) {
    if (const Severity severity = policy_->severity_of(id, Severity::warning); severity != Severity::info)
      add_node_fault({id, severity, std::move(summary), std::move(addresses), Impact::network},
                     fleet_->nodes[node]);
  }

  // The node's own finding about the port, or null.
  [[nodiscard]] const NodeFault* own_finding(const PortOfNode& one, const PortTrouble& trouble) const {
    for (const NodeFault& fault : fleet_->nodes[one.node].faults) {
      if (trouble.is_called(fault.id) && has(fault.subjects, one.port->address)) return &fault;
    }
    return nullptr;
  }

  // Virtual machines can each have addresses of their own, and then none is named.
  [[nodiscard]] std::string lacking_places(size_t node) const {
    Strings names;
    for (const RailPlace& place : places_) {
      if (2 * place.ports.size() > group_.nodes.size() &&
          std::ranges::count(place.ports, node, &PortOfNode::node) == 0)
        names.push_back(place.name);
    }
    return names.empty() ? "" : ", and lacks " + join_some(names);
  }

  // Many nodes without the ports were built so.
  void find_missing_ports() {
    constexpr const char* kMissing = "rdma-nic-missing";
    std::map<size_t, size_t> counts;
    for (const RailPlace& place : places_) {
      for (const PortOfNode& one : place.ports) ++counts[one.node];
    }
    NodesByText by_count;
    for (const size_t node : group_.nodes) by_count[std::to_string(counts[node])].push_back(node);
    const NodeGroups groups = largest_first(by_count);
    const NodeGroup& usual = groups.front();
    for (const NodeGroup& group : groups) {
      const bool has_fewer = counts[group.nodes.front()] < counts[usual.nodes.front()];
      if (!has_fewer || !is_odd(group, usual) || group.nodes.size() >= many()) continue;
      for (const size_t node : group.nodes) {
        if (std::ranges::count(fleet_->nodes[node].faults, kMissing, &NodeFault::id) == 0)
          warn_of(node, kMissing,
                  fmt::format("it has {} of the {} RDMA ports that {} like nodes have for their GPUs{}",
                              group.text, usual.text, usual.nodes.size(), lacking_places(node)));
      }
    }
  }

  // One fault in place of the nodes' own, and as grave as the gravest of those.
  void raise_for_fabric(const PortTrouble& trouble, const PortsOfNodes& ports, const std::string& summary) {
    Severity severity = policy_->severity_of(trouble.node_id, Severity::warning);
    PortsByNode addresses;
    for (const PortOfNode& one : ports) {
      add_once(addresses[one.node], one.port->address);
      if (const NodeFault* own = own_finding(one, trouble)) severity = std::min(severity, own->severity);
      explained_.insert(one.port);
    }
    severity = policy_->severity_of(trouble.fabric_id, severity);
    if (severity == Severity::info) return;
    for (const auto& [node, subjects] : addresses) {
      NodeAnswer& answer = fleet_->nodes[node];
      add_node_fault({trouble.fabric_id, severity, summary, subjects, Impact::network}, answer);
      const auto is_covered = [&](const std::string& subject) {
        return std::ranges::any_of(answer.faults, [&](const NodeFault& fault) {
          return fault.id == trouble.fabric_id && has(fault.subjects, subject);
        });
      };
      for (NodeFault& fault : answer.faults) {
        // A policy may have made the fabric's fault the lesser, and the graver one must still show.
        if (trouble.is_called(fault.id) && severity <= fault.severity &&
            std::ranges::all_of(fault.subjects, is_covered))
          fault.explained_by = trouble.fabric_id;
      }
    }
  }

  // When the manager stops, the ports that it configured stay active, and only nodes that boot later wait.
  void find_unmanaged_nodes() {
    PortsOfNodes waiting;
    NodeSet nodes;
    for (const size_t node : group_.nodes) {
      const std::vector<FleetPort>& ports = fleet_ports_of(fleet_->nodes[node]);
      if (std::ranges::count(ports, FleetPortState::active, &FleetPort::state) > 0) continue;
      for (const FleetPort& port : ports) {
        if (port.state != FleetPortState::unconfigured) continue;
        waiting.push_back({node, &port});
        add_node(node, nodes);
      }
    }
    if (nodes.size() < std::clamp<size_t>(group_.nodes.size(), 2, many())) return;
    raise_for_fabric(kUnmanagedPorts, waiting,
                     fmt::format("the links are up and no port is active on {} of {} like nodes, so look at "
                                 "the fabric's subnet manager",
                                 nodes.size(), group_.nodes.size()));
  }

  // By the node's own word, or beside a clear majority.
  [[nodiscard]] PortsOfNodes bad_ports(const RailPlace& place, const PortTrouble& trouble) const {
    const bool is_of_rate = &trouble == &kSlowPorts;
    PortsOfNodes differing;
    PortsOfNodes admitted;
    for (const PortOfNode& one : place.ports) {
      if (one.port->state != trouble.state || explained_.contains(one.port)) continue;
      const bool is_admitted = own_finding(one, trouble) != nullptr;
      if (is_admitted) admitted.push_back(one);
      if (is_admitted || !is_of_rate || (one.port->gbps > 0 && one.port->gbps < place.usual_gbps))
        differing.push_back(one);
    }
    return 2 * differing.size() <= (is_of_rate ? place.at_usual_gbps : place.working) ? differing : admitted;
  }

  void find_bad_ports(const PortTrouble& trouble) {
    std::vector<PortsOfNodes> bad;
    std::multiset<size_t> counts;
    for (const RailPlace& place : places_) counts.insert(bad.emplace_back(bad_ports(place, trouble)).size());
    // In a large fleet some cables are bad on every rail, and a rail has to stand out from that.
    const size_t usual = *std::next(counts.begin(), static_cast<ptrdiff_t>((counts.size() - 1) / 2));
    std::map<Rates, PortsByNode> unnoticed;
    for (size_t at = 0; at < places_.size(); ++at) {
      const RailPlace& place = places_[at];
      if (bad[at].size() >= std::max(many(), 5 * usual)) {
        raise_for_fabric(trouble, bad[at],
                         fmt::format("{} {} on {} of {} like nodes, so look at {}", place.name, trouble.is,
                                     bad[at].size(), place.ports.size(), trouble.look_at));
        continue;
      }
      for (const PortOfNode& one : bad[at]) {
        const Rates rates = &trouble == &kSlowPorts ? Rates(one.port->gbps, place.usual_gbps) : Rates();
        if (own_finding(one, trouble) == nullptr) unnoticed[rates][one.node].push_back(one.port->address);
      }
    }
    for (const auto& [rates, by_node] : unnoticed) report_unnoticed(trouble, rates, by_node);
  }

  // Many nodes at one lower rate may be on older switches, and are only odd.
  void report_unnoticed(const PortTrouble& trouble, Rates rates, const PortsByNode& by_node) {
    const std::string own = fmt::format("{} Gb/s", rates.first);
    const std::string usual = fmt::format("{} Gb/s", rates.second);
    const bool is_of_rate = &trouble == &kSlowPorts;
    if (is_of_rate && by_node.size() >= many()) {
      NodeSet& nodes = fleet_->odd.emplace_back(OddNodes{gpu_model_, "port_rate", own, usual}).nodes;
      for (const auto& [node, addresses] : by_node) nodes.push_back(node);
      return;
    }
    for (const auto& [node, addresses] : by_node) {
      const std::string ports = count_of(addresses.size(), "port");
      warn_of(node, trouble.node_id,
              is_of_rate ? fmt::format("{} at {}, where like nodes have {}", ports, own, usual)
                         : fmt::format("{} not active, where like nodes have {} in use", ports,
                                       addresses.size() == 1 ? "it" : "them"),
              addresses);
    }
  }

  Fleet* fleet_;
  const Policy* policy_;
  std::string gpu_model_;
  NodeGroup group_;  // its text is the board
  std::vector<RailPlace> places_;
  std::set<const FleetPort*> explained_;  // by a fault of the fabric
};

// A node with no compute port joins the largest group whose board it has, or else the largest.
NodeGroups group_by_board(const Fleet& fleet, const NodeSet& nodes) {
  NodesByText by_board;
  NodeSet without;
  for (const size_t node : nodes) {
    const std::vector<FleetPort>& ports = fleet_ports_of(fleet.nodes[node]);
    const auto compute =
        std::ranges::find_if(ports, [](const FleetPort& one) { return one.rail.has_value(); });
    (compute == ports.end() ? without : by_board[compute->board]).push_back(node);
  }
  NodeGroups groups = largest_first(by_board);
  if (groups.empty()) return groups;
  for (const size_t node : without) {
    const auto own = std::ranges::find_if(groups, [&](const NodeGroup& group) {
      return std::ranges::count(fleet_ports_of(fleet.nodes[node]), group.text, &FleetPort::board) > 0;
    });
    (own == groups.end() ? groups.front() : *own).nodes.push_back(node);
  }
  for (NodeGroup& group : groups) std::ranges::sort(group.nodes);
  return groups;
}

}  // namespace

void compare_ports(Fleet& fleet, const HardwareGroup& hardware_group, const Policy& policy) {
  NodesByText by_gpu_count;
  for (const size_t node : hardware_group.nodes) {
    const NodeAnswer& answer = fleet.nodes[node];
    // The ports of a node that could not check its network may still be training.
    if (answer.network && !has(answer.unchecked, "network"))
      by_gpu_count[std::to_string(answer.inventory.gpu_count.value_or(0))].push_back(node);
  }
  for (const auto& [count, nodes] : by_gpu_count) {
    for (NodeGroup& group : group_by_board(fleet, nodes))
      LikeNodes(fleet, policy, hardware_group.gpu_model, std::move(group)).compare();
  }
}

}  // namespace gpunode
