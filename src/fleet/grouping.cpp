#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

#include "base/format.h"
#include "fleet/groups.h"
#include "fleet/host_range.h"

namespace gpunode {
namespace {

// A node is slow if it is below this fraction of its peers' median.
constexpr double kSlowShare = 0.85;
// With only two nodes, there is no telling which is the outlier.
constexpr size_t kLeastPeers = 3;

constexpr const char* kSlowGpu = "slow-gpu";

// Leaves out the nodes for which `text_of` is empty.
NodeGroups group_by(const Fleet& fleet, const NodeSet& set, std::string (*text_of)(const NodeAnswer&)) {
  NodesByText by_text;
  for (const size_t node : set) by_text[text_of(fleet.nodes[node])].push_back(node);
  by_text.erase("");
  return largest_first(by_text);
}

std::string title_of(const std::string& id, const NodeGroups& summaries) {
  if (const CatalogEntry* entry = find_entry(id)) return entry->title;
  if (id.starts_with("check-")) return fmt::format("The {} test failed", cut(id, "-").second);
  constexpr auto kTitles = std::to_array<std::pair<std::string_view, const char*>>({
      {kSlowGpu, "A GPU is much slower than its peers"},
      {"name-shared", "Several machines have one name"},
      {kRailDown, "One rail is down on many nodes"},
      {kRailSlow, "One rail is slow on many nodes"},
      {kFabricUnmanaged, "No subnet manager serves the InfiniBand fabric"},
      {kCliqueSplit, "GPUs of one NVLink domain cannot reach each other over NVLink"},
  });
  for (const auto& [known, title] : kTitles) {
    if (id == known) return title;
  }
  const std::string title = title_of_network_verdict(id);
  return title.empty() ? summaries.front().text : title;
}

void add_times(const std::vector<NodeAnswer>& nodes, FleetFault& group) {
  for (const size_t node : group.nodes) {
    for (const NodeFault& fault : nodes[node].faults) {
      if (fault.id != group.id || fault.severity != group.severity || !fault.time) continue;
      group.first_logged = std::min(group.first_logged.value_or(INT64_MAX), fault.time.value_or(0));
      group.last_logged = std::max(group.last_logged, fault.time);
    }
  }
}

std::vector<FleetFault> group_faults(const std::vector<NodeAnswer>& nodes) {
  std::map<std::pair<Severity, std::string>, std::pair<NodeSet, NodesByText>> causes;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const NodeFault& fault : nodes[node].faults) {
      if (!fault.explained_by.empty()) continue;
      auto& [all, by_summary] = causes[{fault.severity, fault.id}];
      add_node(node, all);
      add_node(node, by_summary[fault.summary]);
    }
  }
  std::vector<FleetFault> faults;
  for (const auto& [cause, found] : causes) {
    const NodeGroups summaries = largest_first(found.second);
    faults.push_back({cause.second, title_of(cause.second, summaries), cause.first, found.first, summaries});
    add_times(nodes, faults.back());
  }
  std::ranges::sort(faults, [](const FleetFault& one, const FleetFault& other) {
    return std::tuple(one.severity, other.nodes.size(), std::string_view(one.id)) <
           std::tuple(other.severity, one.nodes.size(), std::string_view(other.id));
  });
  return faults;
}

std::vector<FleetTrait> traits_of(const Fleet& fleet, const NodeSet& set) {
  const auto count = [](const NodeAnswer& node) {
    return node.inventory.gpu_count ? std::to_string(*node.inventory.gpu_count) : "";
  };
  return {{"gpu_count", group_by(fleet, set, count)},
          {"driver", group_by(fleet, set, [](const NodeAnswer& node) { return node.inventory.driver; })},
          {"kernel", group_by(fleet, set, [](const NodeAnswer& node) { return node.inventory.kernel; })},
          {"vbios",
           group_by(fleet, set, [](const NodeAnswer& node) { return join(node.inventory.vbios, " + "); })}};
}

void find_odd_traits(const HardwareGroup& hardware_group, std::vector<OddNodes>& odd) {
  for (const FleetTrait& trait : hardware_group.traits) {
    for (const NodeGroup& group : trait.values) {
      const NodeGroup& usual = trait.values.front();
      if (is_odd(group, usual))
        odd.push_back({hardware_group.gpu_model, trait.name, group.text, usual.text, group.nodes});
    }
  }
}

// The figures left out are rated peaks, or are already part of memory_bandwidth.
bool is_compared(const NodeSpeed& speed) {
  return !speed.figure.ends_with("_peak") && speed.figure != "memory_read" && speed.figure != "memory_copy" &&
         speed.figure != "driver_copy";
}

// The lines of `own` that `other` lacks.
std::string only_in(std::string_view own, std::string_view other) {
  Strings kept = owned(lines(own));
  std::erase_if(kept, [&](const std::string& part) { return std::ranges::count(lines(other), part) > 0; });
  return join(kept);
}

// Speeds are compared only between nodes with the same conditions. A node with a leftover power limit or a
// slower slot has no such peers, so report the differing conditions themselves.
void find_odd_conditions(const Fleet& fleet, const HardwareGroup& hardware_group,
                         std::vector<OddNodes>& odd) {
  using Measure = std::pair<std::string_view, std::string_view>;
  std::map<Measure, NodesByText> measured;
  for (const size_t node : hardware_group.nodes) {
    std::map<Measure, std::set<std::string_view>> parts;
    for (const NodeSpeed& speed : fleet.nodes[node].speeds) {
      for (const std::string_view part : words(speed.kind, ","))
        parts[{speed.figure, speed.run}].insert(trim(part));
    }
    for (const auto& [measure, own] : parts)
      measured[measure][join(Strings(own.begin(), own.end()), "\n")].push_back(node);
  }
  std::map<std::pair<std::string, std::string>, std::set<size_t>> differences;
  for (const auto& [measure, by_conditions] : measured) {
    const NodeGroups groups = largest_first(by_conditions);
    for (const NodeGroup& group : groups) {
      const NodeGroup& usual = groups.front();
      if (is_odd(group, usual))
        differences[{only_in(group.text, usual.text), only_in(usual.text, group.text)}].insert(
            group.nodes.begin(), group.nodes.end());
    }
  }
  for (const auto& [difference, nodes] : differences) {
    const auto& [own, usual] = difference;
    odd.push_back({hardware_group.gpu_model, "conditions", own.empty() ? "the default" : own,
                   usual.empty() ? "the default" : usual, NodeSet(nodes.begin(), nodes.end())});
  }
}

NodeGroups group_unchecked(const std::vector<NodeAnswer>& nodes) {
  NodesByText by_area;
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].health == NodeHealth::skipped) continue;  // already reported as skipped
    for (const std::string& area : nodes[node].left_out()) by_area[area].push_back(node);
  }
  return largest_first(by_area);
}

void mark_as_slow(const NodeSpeed& speed, double median, NodeAnswer& node) {
  add_node_fault(
      {.id = kSlowGpu,
       .severity = Severity::warning,
       .summary = fmt::format("{}{}{} is {:.1f} {}, and the median is {:.1f}", speed.gpus,
                              speed.gpus.empty() ? "" : ": ", speed.figure, speed.value, speed.unit, median),
       .subjects = speed.addresses},
      node);
}

void find_slow_nodes(Fleet& fleet, const HardwareGroup& hardware_group) {
  struct Measured {
    double value;
    size_t node;
    const NodeSpeed* speed;
  };
  using Measure = std::tuple<std::string_view, std::string_view, std::string_view, std::string_view>;
  std::map<Measure, std::vector<Measured>> measured;
  for (const size_t node : hardware_group.nodes) {
    for (const NodeSpeed& speed : fleet.nodes[node].speeds) {
      if (is_compared(speed))
        measured[{speed.figure, speed.unit, speed.run, speed.kind}].push_back({speed.value, node, &speed});
    }
  }
  for (auto& [measure, values] : measured) {
    if (values.size() < kLeastPeers) continue;
    const auto [figure, unit, run, kind] = measure;
    std::ranges::sort(values, {}, &Measured::value);
    const double median =
        std::midpoint(values[(values.size() - 1) / 2].value, values[values.size() / 2].value);
    NodeSet slow;
    for (const Measured& one : values) {
      if (one.value >= kSlowShare * median) break;
      slow.push_back(one.node);
      mark_as_slow(*one.speed, median, fleet.nodes[one.node]);
    }
    if (slow.empty()) continue;
    const std::string least = fmt::format("{:.1f}", values.front().value);
    const std::string most = fmt::format("{:.1f}", values[slow.size() - 1].value);
    std::ranges::sort(slow);
    fleet.odd.push_back(
        {hardware_group.gpu_model, std::string(figure),
         fmt::format("{} {}", least == most ? least : fmt::format("{} to {}", least, most), unit),
         fmt::format("{:.1f} {}", median, unit), slow});
  }
}

}  // namespace

NodeGroups largest_first(const NodesByText& by_text) {
  NodeGroups groups;
  for (const auto& [text, nodes] : by_text) groups.push_back({text, nodes});
  std::ranges::sort(groups, [](const NodeGroup& one, const NodeGroup& other) {
    return std::tuple(other.nodes.size(), one.nodes.front(), std::string_view(one.text)) <
           std::tuple(one.nodes.size(), other.nodes.front(), std::string_view(other.text));
  });
  return groups;
}

NodeSet Fleet::nodes_that_are(NodeHealth health) const {
  NodeSet set;
  for (size_t node = 0; node < nodes.size(); ++node) {
    if (nodes[node].health == health) set.push_back(node);
  }
  return set;
}

NodeGroups Fleet::reasons_of(NodeHealth health) const {
  return group_by(*this, nodes_that_are(health), [](const NodeAnswer& node) {
    // Mask the node's name. Otherwise "connect to host gpu7" would make a separate group for each node.
    return node.reason.empty() ? "no reason was given"
                               : replace_all(node.reason, " " + node.node + " ", " … ");
  });
}

std::string Fleet::hosts(const NodeSet& set) const {
  Views names;
  for (const size_t node : set) names.emplace_back(nodes[node].node);
  return fold_hosts(names);
}

NodeHealth Fleet::verdict() const {
  NodeHealth worst = skipped.empty() ? NodeHealth::unexamined : NodeHealth::unknown;
  if (std::ranges::any_of(network_results, [](const NetworkResult& one) { return one.status != "passed"; }))
    worst = NodeHealth::unknown;
  for (const NodeAnswer& node : nodes)
    worst = std::max(worst, node.health == NodeHealth::unanswered ? NodeHealth::unknown : node.health);
  return worst;
}

Fleet group_fleet(RollCall roll, std::vector<SkippedInput> skipped, const Policy& policy) {
  Fleet fleet{.skipped = std::move(skipped), .network_results = roll.take_network_results()};
  fleet.nodes = roll.finish();
  fleet.unchecked = group_unchecked(fleet.nodes);
  NodeSet all(fleet.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  for (const NodeGroup& model :
       group_by(fleet, all, [](const NodeAnswer& node) { return node.inventory.gpu_model; })) {
    const HardwareGroup& hardware_group =
        fleet.hardware.emplace_back(HardwareGroup{model.text, model.nodes, traits_of(fleet, model.nodes)});
    find_odd_traits(hardware_group, fleet.odd);
    find_odd_conditions(fleet, hardware_group, fleet.odd);
    find_slow_nodes(fleet, hardware_group);
    compare_ports(fleet, hardware_group, policy);
    compare_cliques(fleet, hardware_group, policy);
  }
  fleet.faults = group_faults(fleet.nodes);
  fleet.events = group_events(fleet.nodes);
  fleet.failing = find_failing_cards(fleet.nodes);
  return fleet;
}

}  // namespace gpunode
