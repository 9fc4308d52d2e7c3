#include "base/documents.h"

#include "fleet/fleet.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

// Adds "count" and "hosts".
Tree with_hosts(const Fleet& fleet, const NodeSet& set, Tree object) {
  object.append("count", set.size());
  object.append("hosts", fleet.hosts(set));
  return object;
}

Tree groups_to_json(const Fleet& fleet, const NodeGroups& groups, const char* key) {
  Tree list = Tree::List();
  for (const NodeGroup& group : groups)
    list.push(with_hosts(fleet, group.nodes, Tree::object({{key, group.text}})));
  return list;
}

Tree node_to_json(const NodeAnswer& node) {
  Tree out = Tree::object(
      {{"name", node.node}, {"state", name_of(node.health)}, {"reason", Tree::text_or_null(node.reason)}});
  Tree& faults = out.append("faults", Tree::List());
  for (const NodeFault& fault : node.faults) {
    faults.push(Tree::object({{"id", fault.id},
                              {"severity", name_of(fault.severity)},
                              {"summary", fault.summary},
                              {"subjects", fault.subjects},
                              {"last_logged", time_to_json(fault.time)},
                              {"explained_by", Tree::text_or_null(fault.explained_by)}}));
  }
  out.append("inventory", inventory_to_json(node.inventory));
  out.append("unchecked", node.left_out());
  Tree& speeds = out.append("speeds", Tree::List());
  for (const NodeSpeed& speed : node.speeds)
    speeds.push(Tree::object(
        {{"name", speed.figure}, {"value", speed.value}, {"unit", speed.unit}, {"gpus", speed.addresses}}));
  return out;
}

void append_history(const Fleet& fleet, Tree& out) {
  Tree& events = out.append("events", Tree::List());
  for (const FleetEvent& group : fleet.events) {
    const HistoryEvent& first = group.first;
    events.push(with_hosts(fleet, group.nodes,
                           Tree::object({{"time", time_to_json(first.time)},
                                         {"last_time", time_to_json(group.last_time)},
                                         {"id", first.id},
                                         {"kind", name_of(first.kind)},
                                         {"xid", first.xid},
                                         {"text", first.text},
                                         {"messages", group.count},
                                         {"gpus", group.gpus},
                                         {"owners", group.owners}})));
  }
  Tree& failing = out.append("failing_gpus", Tree::List());
  for (const FailingCard& one : fleet.failing)
    failing.push(with_hosts(fleet, one.nodes, card_to_json(one.card)));
}

Tree overview_to_json(const Fleet& fleet) {
  Tree out = Tree::object({{"schema", "gpunode.fleet/1"}, {"verdict", name_of(fleet.verdict())}});
  Tree& states = out.append("states", Tree::object());
  for (const NodeHealth health : kWorstFirst)
    states.append(std::string(name_of(health)), with_hosts(fleet, fleet.nodes_that_are(health), {}));
  Tree& faults = out.append("faults", Tree::List());
  for (const FleetFault& fault : fleet.faults) {
    const Tree cause = Tree::object({{"id", fault.id},
                                     {"severity", name_of(fault.severity)},
                                     {"title", fault.title},
                                     {"first_logged", time_to_json(fault.first_logged)},
                                     {"last_logged", time_to_json(fault.last_logged)}});
    faults.push(with_hosts(fleet, fault.nodes, cause))
        .append("summaries", groups_to_json(fleet, fault.summaries, "summary"));
  }
  Tree& odd = out.append("odd", Tree::List());
  for (const OddNodes& one : fleet.odd) {
    odd.push(with_hosts(
        fleet, one.nodes,
        Tree::object(
            {{"gpu_model", one.gpu_model}, {"what", one.what}, {"value", one.value}, {"usual", one.usual}})));
  }
  Tree& hardware = out.append("hardware", Tree::List());
  for (const HardwareGroup& hardware_group : fleet.hardware) {
    Tree& entry = hardware.push(
        with_hosts(fleet, hardware_group.nodes, Tree::object({{"gpu_model", hardware_group.gpu_model}})));
    for (const FleetTrait& trait : hardware_group.traits)
      entry.append(trait.name, groups_to_json(fleet, trait.values, "value"));
  }
  out.append("unchecked", groups_to_json(fleet, fleet.unchecked, "area"));
  append_history(fleet, out);
  Tree& checks = out.append("network_checks", Tree::List());
  for (const NetworkResult& result : fleet.network_results) checks.push(network_result_to_json(result));
  Tree& skipped = out.append("skipped_input", Tree::List());
  for (const SkippedInput& input : fleet.skipped)
    skipped.push(Tree::object({{"source", input.source}, {"reason", input.reason}}));
  return out;
}

// Serializes one node at a time. A single tree of ten thousand nodes would take several times as much memory
// as its text.
std::string nodes_to_json(const Fleet& fleet, JsonStyle style) {
  std::string text = "[";
  for (const NodeAnswer& node : fleet.nodes) {
    const std::string entry = "\n" + to_json(node_to_json(node), style);
    text.append(text.size() == 1 ? "" : ",")
        .append(style == JsonStyle::indented ? replace_all(entry, "\n", "\n    ") : entry);
  }
  return text + "\n  ]";
}

std::string write_fleet(const Fleet& fleet, JsonStyle style) {
  std::string text = to_json(overview_to_json(fleet), style);
  text.resize(text.find_last_not_of('\n', text.size() - 2) + 1);
  return text.append(",\n  \"nodes\": ").append(nodes_to_json(fleet, style)).append("\n}\n");
}

// For each entry of "odd", the indexes of its nodes in "nodes", so that the page need not expand host ranges.
std::string odd_indexes_to_json(const Fleet& fleet) {
  Tree sets = Tree::List();
  for (const OddNodes& one : fleet.odd) sets.push(Tree::List(one.nodes.begin(), one.nodes.end()));
  return to_json(sets, JsonStyle::one_line);
}

}  // namespace

std::string fleet_to_json(const Fleet& fleet) { return write_fleet(fleet, JsonStyle::indented); }

std::string fleet_to_html(const Fleet& fleet) {
  const auto [before, after] = cut(embedded_file("fleet.html"), "@DATA@");
  const std::string data =
      "[" + write_fleet(fleet, JsonStyle::one_line) + "," + odd_indexes_to_json(fleet) + "]";
  // Escaping "<" is enough: nothing else can end the script element that holds the data, and the page inserts
  // the data only as text.
  return std::string(before).append(replace_all(data, "<", "\\u003c")).append(after);
}

}  // namespace gpunode
