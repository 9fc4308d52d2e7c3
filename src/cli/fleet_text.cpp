#include <algorithm>
#include <array>
#include <utility>

#include "base/format.h"
#include "cli/fleet_command.h"
#include "cli/history_output.h"
#include "cli/report_output.h"
#include "knowledge/fix_route.h"

namespace gpunode {
namespace {

constexpr size_t kMostFleetRows = 8;
constexpr size_t kMostListed = 24;

Tone tone_of_health(NodeHealth health) {
  constexpr std::array kTones = {Tone::yellow, Tone::dim,    Tone::dim, Tone::green,
                                 Tone::yellow, Tone::yellow, Tone::red};
  return kTones.at(static_cast<size_t>(health));
}

std::string rows_left_out(size_t count, size_t most) {
  return count > most ? fmt::format("  … and {} more; --output json lists them\n", count - most) : "";
}

// Prints each group's hosts, with its text below. A host list is never wrapped or cut, so it can be pasted.
std::string render_groups(const Terminal& terminal, const Fleet& fleet, const NodeGroups& groups,
                          size_t most = kMostFleetRows) {
  std::string out;
  for (size_t at = 0; at < std::min(groups.size(), most); ++at) {
    out +=
        fmt::format("  {}\n      {}\n", terminal.paint(Tone::bold, printable(fleet.hosts(groups[at].nodes))),
                    terminal.wrap(groups[at].text, 6));
  }
  return out + rows_left_out(groups.size(), most);
}

std::string render_fleet_fault(const Terminal& terminal, const Fleet& fleet, const FleetFault& fault) {
  const std::string label = printable(fmt::format("{}[{}]", name_of(fault.severity), fault.id));
  std::string out = fmt::format("\n{} on {}: {}\n", terminal.paint(tone_of(fault.severity), label),
                                count_of(fault.nodes.size(), "node"), printable(fault.title));
  if (fault.first_logged && fault.last_logged)
    out +=
        fmt::format("  logged {}{}\n",
                    fault.first_logged == fault.last_logged ? "" : terse_time(*fault.first_logged) + " to ",
                    format_time(*fault.last_logged));
  // Each verdict of the network test names another part to repair.
  if (fault.id.starts_with(kNetworkVerdictPrefix))
    return out + render_groups(terminal, fleet, fault.summaries, kMostListed);
  if (fault.summaries.size() <= kMostFleetRows) return out + render_groups(terminal, fleet, fault.summaries);
  const std::string example =
      fmt::format("on {}, for one: {}", fleet.nodes[fault.summaries.front().nodes.front()].node,
                  fault.summaries.front().text);
  return out + render_groups(terminal, fleet, {{example, fault.nodes}});
}

std::string render_nodes_without_verdict(const Terminal& terminal, const Fleet& fleet, NodeHealth health,
                                         std::string_view heading) {
  const NodeSet all = fleet.nodes_that_are(health);
  if (all.empty()) return {};
  NodeGroups reasons = fleet.reasons_of(health);
  if (reasons.size() > kMostFleetRows) reasons = {{"for one: " + reasons.front().text, all}};
  return fmt::format("\n{} {}:\n{}", count_of(all.size(), "node"),
                     terminal.paint(tone_of_health(health), heading),
                     render_groups(terminal, fleet, reasons));
}

std::string render_unchecked(const Terminal& terminal, const Fleet& fleet) {
  std::vector<Strings> rows;
  for (size_t at = 0; at < std::min(fleet.unchecked.size(), kMostListed); ++at) {
    const NodeGroup& area = fleet.unchecked[at];
    rows.push_back(
        {"  " + printable(area.text), terminal.paint(Tone::bold, printable(fleet.hosts(area.nodes)))});
  }
  if (rows.empty()) return {};
  return fmt::format("\n{}\n{}{}  A fault there would not show. Each node's answer says why.\n",
                     terminal.paint(Tone::yellow, "not checked:"), format_table(rows),
                     rows_left_out(fleet.unchecked.size(), kMostListed));
}

std::string label_of_trait(std::string_view name) {
  if (name == "gpu_count") return "GPU count";
  if (name == "nvlink_clique") return "NVLink clique";
  if (has({"adapter_firmware", "partition_key", "port_rate"}, name)) return replace_all(name, "_", " ");
  return name == "vbios" ? "VBIOS" : printable(name);
}

std::string render_hardware_group(const Terminal& terminal, const Fleet& fleet,
                                  const HardwareGroup& hardware_group) {
  std::vector<Strings> rows;
  for (const FleetTrait& trait : hardware_group.traits) {
    Strings values;
    for (const NodeGroup& group : trait.values) {
      const bool on_all = group.nodes.size() == hardware_group.nodes.size();
      values.push_back(printable(group.text) + (on_all ? "" : fmt::format(" on {}", group.nodes.size())));
    }
    if (!values.empty()) rows.push_back({"  " + label_of_trait(trait.name), join_some(values)});
  }
  const std::string out =
      fmt::format("\n{} with {}\n{}", count_of(hardware_group.nodes.size(), "node"),
                  terminal.paint(Tone::bold, printable(hardware_group.gpu_model)), format_table(rows));
  rows.clear();
  size_t count = 0;
  for (const OddNodes& odd : fleet.odd) {
    if (odd.gpu_model != hardware_group.gpu_model || ++count > kMostListed) continue;
    rows.push_back(
        {"  " + terminal.paint(Tone::cyan, "odd"),
         fmt::format("{} {}, not {}", label_of_trait(odd.what), printable(odd.value), printable(odd.usual)),
         terminal.paint(Tone::bold, printable(fleet.hosts(odd.nodes)))});
  }
  return out + format_table(rows) + rows_left_out(count, kMostListed);
}

Strings row_of_event(const Terminal& terminal, const Fleet& fleet, const FleetEvent& group) {
  const HistoryEvent& first = group.first;
  Strings details;
  if (first.xid) details.push_back(fmt::format("Xid {}", *first.xid));
  if (!group.gpus.empty()) details.push_back("GPU " + join_some(group.gpus, 2));
  if (std::cmp_greater(group.count, group.nodes.size()))
    details.push_back(fmt::format("{} times", group.count));
  if (!group.owners.empty()) details.push_back("hit " + join_some(group.owners, 2));
  const std::string many = group.nodes.size() > 1 ? fmt::format("{} nodes: ", group.nodes.size()) : "";
  return {"  " + terse_time(first.time),
          terminal.paint(tone_of_event(first.kind, first.id), printable(first.id)),
          fmt::format("{}{}{}{}", many, terminal.paint(Tone::bold, printable(fleet.hosts(group.nodes))),
                      details.empty() ? "" : "  ", printable(join(details, "; ")))};
}

std::string render_fleet_history(const Terminal& terminal, const Fleet& fleet) {
  constexpr size_t kMostEventRows = 100;
  if (fleet.events.empty())
    return fleet.nodes_that_are(NodeHealth::unexamined).empty() ? "" : "\nNo history has an event.\n";
  std::vector<Strings> rows;
  const size_t earlier = fleet.events.size() - std::min(fleet.events.size(), kMostEventRows);
  for (size_t at = earlier; at < fleet.events.size(); ++at)
    rows.push_back(row_of_event(terminal, fleet, fleet.events[at]));
  std::string out = "\nwhat happened (UTC):\n" +
                    (earlier > 0 ? fmt::format("  … {} earlier; --output json lists them\n", earlier) : "") +
                    format_table(rows);
  rows.clear();
  for (size_t at = 0; at < std::min(fleet.failing.size(), kMostListed); ++at) {
    const CardHistory& card = fleet.failing[at].card;
    rows.push_back({"  " + terminal.paint(Tone::bold, printable(fleet.hosts(fleet.failing[at].nodes))),
                    printable(card.gpu), printable(card.serial.empty() ? card.uuid : "serial " + card.serial),
                    fmt::format("{} failures: {}{}", card.failures, printable(join_some(card.causes)),
                                card.is_present ? "" : " (not seen now)")});
  }
  if (!rows.empty())
    out +=
        "\nGPUs that keep failing:\n" + format_table(rows) + rows_left_out(fleet.failing.size(), kMostListed);
  return out;
}

std::string render_network_result(const Terminal& terminal, const NetworkResult& result) {
  const Tone tone = result.status == "passed"   ? Tone::green
                    : result.status == "failed" ? Tone::red
                                                : Tone::yellow;
  std::string out = fmt::format("\nnetwork test of {}{}: {}\n  {}\n", count_of(result.rows.size(), "node"),
                                result.started ? " at " + format_time(*result.started) : "",
                                terminal.paint(tone, result.status), terminal.wrap(result.reason, 2));
  for (const std::string& note : result.notes) out += "  " + terminal.wrap("note: " + note, 2) + "\n";
  return out;
}

std::string render_skipped_input(const Terminal& terminal, const std::vector<SkippedInput>& skipped) {
  if (skipped.empty()) return {};
  std::string out = "\n" + terminal.paint(Tone::yellow, "skipped input:") + "\n";
  for (size_t at = 0; at < std::min(skipped.size(), kMostListed); ++at)
    out += "  " + printable(skipped[at].source + ": " + skipped[at].reason) + "\n";
  return out + rows_left_out(skipped.size(), kMostListed);
}

}  // namespace

std::string render_fleet(const Terminal& terminal, const Fleet& fleet) {
  std::string out = terminal.paint(Tone::bold, count_of(fleet.nodes.size(), "node"));
  for (const NodeHealth health : kWorstFirst) {
    if (const size_t count = fleet.nodes_that_are(health).size(); count > 0)
      out += " · " + terminal.paint(tone_of_health(health), fmt::format("{} {}", count, name_of(health)));
  }
  out += "\n";
  for (const NetworkResult& result : fleet.network_results) out += render_network_result(terminal, result);
  for (const FleetFault& fault : fleet.faults) out += render_fleet_fault(terminal, fleet, fault);
  out += render_fleet_history(terminal, fleet);
  out += render_nodes_without_verdict(terminal, fleet, NodeHealth::unanswered, "did not answer");
  out += render_nodes_without_verdict(terminal, fleet, NodeHealth::unknown, "could not tell");
  out += render_nodes_without_verdict(terminal, fleet, NodeHealth::skipped, "skipped the tests");
  out += render_unchecked(terminal, fleet);
  for (const HardwareGroup& hardware_group : fleet.hardware)
    out += render_hardware_group(terminal, fleet, hardware_group);
  out += render_skipped_input(terminal, fleet.skipped);
  const auto known = std::ranges::find_if(
      fleet.faults, [](const FleetFault& fault) { return find_entry(fault.id) != nullptr; });
  if (known != fleet.faults.end())
    out += fmt::format(
        "\nFor a node's fix, run {}. For the background: {}\n",
        remote_caller() ? command_for_reader({.command = "gpunode doctor"}) : "gpunode doctor there",
        command_for_reader({.command = "gpunode explain " + known->id}));
  if (std::ranges::any_of(fleet.faults,
                          [](const FleetFault& fault) { return fault.id.starts_with("check"); }))
    out += "\nWhere a test failed, drain the node and run gpunode check --level long there.\n";
  return out;
}

}  // namespace gpunode
