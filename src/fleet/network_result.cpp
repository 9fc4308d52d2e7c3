#include "fleet/network_result.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/format.h"
#include "fleet/host_range.h"

namespace gpunode {
namespace {

constexpr size_t kMostResultNodes = 4096;
constexpr size_t kMostResultRails = 64;
constexpr size_t kLongestCellText = 400;

// The verdicts, or the gaps, that name each node.
using EntriesByNode = std::map<std::string_view, std::vector<const Tree*>>;

EntriesByNode entries_by_node(const Tree& entries) {
  EntriesByNode by_node;
  for (const Tree& entry : entries.items()) {
    for (const Tree& node : entry["nodes"].items()) by_node[node.text()].push_back(&entry);
  }
  return by_node;
}

std::string cell_text(const Tree& text) { return shorten(text.text(), kLongestCellText); }

// Of the first entry that names the rail, or no rail at all. The gravest verdict comes first.
std::string text_for_rail(const std::vector<const Tree*>& entries, const char* key,
                          std::optional<int64_t> rail) {
  for (const Tree* entry : entries) {
    const Tree::List& rails = (*entry)["rails"].items();
    if (!rail || rails.empty() ||
        std::ranges::any_of(rails, [&](const Tree& one) { return one.integer() == rail; }))
      return cell_text((*entry)[key]);
  }
  return {};
}

// What is not known to have been tested was not.
std::string state_in_result(const Tree& part) {
  const std::string& state = part["state"].text();
  return has({"passed", "suspect", "failed"}, state) ? state : "untested";
}

Result<RailRow> read_rail_row(const Tree& node, const std::vector<const Tree*>& verdicts,
                              const std::vector<const Tree*>& gaps, std::set<int64_t>& rails) {
  const auto reason_for = [&](const std::string& state, std::optional<int64_t> rail) {
    if (state == "passed") return std::string();
    return state == "untested" ? text_for_rail(gaps, "reason", rail)
                               : text_for_rail(verdicts, "summary", rail);
  };
  // "rank 5" never joined, and a host list cannot hold a blank.
  RailRow row{.node = replace_all(cell_text(node["name"]), " ", "-"),
              .leaf = cell_text(node["leaf"]),
              .state = state_in_result(node)};
  if (row.node.empty()) return fail("at /nodes: expected a name in each");
  row.reason = reason_for(row.state, std::nullopt);
  for (const Tree& endpoint : node["endpoints"].items()) {
    const std::optional<int64_t> rail = endpoint["rail"].integer();
    if (!rail) return fail("at /nodes: expected a rail in each endpoint");
    rails.insert(*rail);
    if (std::max(rails.size(), row.cells.size() + 1) > kMostResultRails)
      return fail(fmt::format("at /nodes: more than {} rails", kMostResultRails));
    const std::string state = state_in_result(endpoint);
    row.cells.push_back({*rail, state, cell_text(endpoint["adapter"]), reason_for(state, rail),
                         endpoint["busbw"].number(), endpoint["line_rate"].number()});
  }
  return row;
}

// A verdict that blames names whole nodes, of which some may be only suspect.
NodeAnswer answer_of_row(const RailRow& row, const std::vector<const Tree*>& verdicts) {
  NodeAnswer answer{.node = row.node, .health = NodeHealth::healthy, .tested = {"network"}};
  for (const Tree* verdict : verdicts) {
    const bool is_blamed = (*verdict)["blames"].boolean() == true && row.state == "failed";
    add_node_fault({.id = std::string(kNetworkVerdictPrefix) + shorten((*verdict)["kind"].text(), 40),
                    .severity = is_blamed ? Severity::error : Severity::warning,
                    .summary = (*verdict)["summary"].text(),
                    .impact = Impact::network},
                   answer);
  }
  if (row.state == "failed") answer.health = NodeHealth::broken;
  // The ends of a bad path have passed with others, so the verdict says all that there is to say.
  const bool is_settled =
      row.state == "suspect" && !verdicts.empty() &&
      std::ranges::count(row.cells, "untested", &RailCell::state) == 0 &&
      std::ranges::all_of(verdicts, [](const Tree* one) { return (*one)["kind"].text() == "path"; });
  if ((row.state == "suspect" && !is_settled) || row.state == "untested") {
    answer.health = NodeHealth::unknown;
    answer.reason = row.state == "suspect" ? "the network test neither cleared nor blamed it"
                                           : "the network test did not cover it all: " + row.reason;
  }
  return answer;
}

}  // namespace

Result<NetworkResult> read_network_result(const Tree& document, std::vector<NodeAnswer>& answers) {
  NetworkResult result{.status = document["status"].text(),
                       .reason = cell_text(document["reason"]),
                       .started = document["started"].integer(),
                       .notes = document["notes"].texts()};
  if (!has({"passed", "failed", "unknown"}, result.status))
    return fail("at /status: expected passed, failed or unknown");
  const Tree::List& nodes = document["nodes"].items();
  if (nodes.empty() || nodes.size() > kMostResultNodes)
    return fail(fmt::format("at /nodes: expected a list of 1 to {}", kMostResultNodes));
  EntriesByNode verdicts = entries_by_node(document["verdicts"]);
  EntriesByNode gaps = entries_by_node(document["not_covered"]);
  std::set<int64_t> rails;
  for (const Tree& node : nodes) {
    const std::string& name = node["name"].text();
    Result<RailRow> row = read_rail_row(node, verdicts[name], gaps[name], rails);
    if (!row) return fail(row.error());
    answers.push_back(answer_of_row(*row, verdicts[name]));
    result.rows.push_back(std::move(*row));
  }
  // Kubernetes gives out the ranks in any order.
  std::ranges::stable_sort(result.rows, host_comes_before, &RailRow::node);
  return result;
}

Tree network_result_to_json(const NetworkResult& result) {
  Tree out = Tree::object({{"status", result.status},
                           {"reason", result.reason},
                           {"started", time_to_json(result.started)},
                           {"notes", result.notes}});
  Tree& nodes = out.append("nodes", Tree::List());
  for (const RailRow& row : result.rows) {
    Tree& node = nodes.push(Tree::object({{"name", row.node},
                                          {"leaf", Tree::text_or_null(row.leaf)},
                                          {"state", row.state},
                                          {"reason", Tree::text_or_null(row.reason)}}));
    Tree& endpoints = node.append("endpoints", Tree::List());
    for (const RailCell& cell : row.cells) {
      endpoints.push(Tree::object({{"rail", cell.rail},
                                   {"state", cell.state},
                                   {"adapter", Tree::text_or_null(cell.adapter)},
                                   {"busbw", cell.busbw},
                                   {"line_rate", cell.line_rate},
                                   {"reason", Tree::text_or_null(cell.reason)}}));
    }
  }
  return out;
}

std::string title_of_network_verdict(std::string_view id) {
  constexpr auto kTitles = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"adapter", "An adapter failed the network test"},
      {"node", "A node failed the network test on every rail"},
      {"switch", "A leaf switch failed the network test"},
      {"path", "A path failed the network test, and its ends pass"},
      {"setup", "No pair of a rail passed the network test"},
      {"pair", "A pair failed the network test"},
      {"group", "Nodes whose pairs pass failed the network test together"},
      {"unsettled", "A failure in the network test was not settled"},
      {"congestion", "The network is slow only under full load"},
  });
  for (const auto& [kind, title] : kTitles) {
    if (id.starts_with(kNetworkVerdictPrefix) && id.substr(kNetworkVerdictPrefix.size()) == kind)
      return std::string(title);
  }
  return {};
}

}  // namespace gpunode
