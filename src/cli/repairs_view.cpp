#include "cli/repairs_view.h"

#include <algorithm>
#include <ctime>

#include "base/documents.h"
#include "base/format.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "controller/lease.h"
#include "controller/state_machine.h"
#include "knowledge/fix_route.h"

namespace gpunode {
namespace {

// Whole Nodes would be tens of megabytes in a large cluster. No cell holds a tab or a line break: kubectl
// prints an object as JSON.
constexpr const char* kRepairColumns =
    R"(--output=jsonpath={range .items[*]}{.metadata.name}{"\t"}{.metadata.annotations}{"\t"})"
    R"({.status.conditions[?(@.type=="GPUProblem")]}{"\t"}{.status.nodeInfo.bootID}{"\n"}{end})";

struct RepairRow {
  std::string node, phase, cause, reason;
  std::optional<int64_t> since;
  Strings gpus, pods;
  bool is_agent_silent = false;
};

struct OpenBreaker {
  std::string reason, command;
};

WatchedNode node_in_row(const Views& cells) {
  Tree node;
  node.at("metadata").append("name", cells[0]);
  node.at("metadata").append("annotations", parse_json(cells[1]).value_or(Tree()));
  node.at("status").at("conditions").push(parse_json(cells[2]).value_or(Tree()));
  node.at("status").at("nodeInfo").append("bootID", cells[3]);
  return read_watched_node(node);
}

// Empty for a node with nothing to tell.
std::optional<RepairRow> repair_row_of(const WatchedNode& node, int64_t now) {
  const RepairState& state = node.state;
  RepairRow row{.node = node.name,
                .phase = std::string(name_of(state.phase)),
                .cause = state.cause,
                .reason = state.reason,
                .since = state.since,
                .is_agent_silent = is_agent_silent(node, ControllerRules().agent_timeout, now)};
  const RepairReport report =
      node.report && node.report->next.boot == node.boot ? *node.report : RepairReport();
  row.gpus = report.unfit;
  for (const auto& [uid, name] : report.pods) {
    if (!has(state.cleared, uid)) row.pods.push_back(name);
  }
  std::ranges::sort(row.pods);
  const auto restate = [&](std::string_view phase, std::string reason) {
    row.phase = phase;
    row.cause = report.cause;
    row.reason = std::move(reason);
    row.since.reset();
    return row;
  };
  if (node.is_state_damaged)
    return restate(name_of(RepairPhase::needs_person),
                   fmt::format("its annotation {} cannot be read; remove it", kStateAnnotation));
  if (state.phase != RepairPhase::in_service) return row;
  if (!report.unfit.empty())
    return restate("reported", report.reason.empty() ? "no controller has taken it up" : report.reason);
  if (row.is_agent_silent) return restate("unknown", "");
  constexpr int64_t kShownSeconds = 86'400;
  return state.since > now - kShownSeconds ? std::optional(row) : std::nullopt;
}

Result<std::vector<OpenBreaker>> find_open_breakers(const Kubectl& kubectl, const NodeFilter& filter) {
  const Result<Tree> leases =
      kubectl
          .get(
              {"leases", fmt::format("--selector={}={}", kLeaseLabel, kLeaseLabelValue), "--output=json",
               filter.agent_namespace.empty() ? "--all-namespaces" : "--namespace=" + filter.agent_namespace})
          .and_then(parse_json);
  if (!leases) return fail(leases.error());
  std::vector<OpenBreaker> breakers;
  for (const Tree& lease : (*leases)["items"].items()) {
    const Tree& metadata = lease["metadata"];
    if (const std::string& reason = metadata["annotations"][kBreakerAnnotation].text(); !reason.empty())
      breakers.push_back(
          {reason, command_to_close_breaker(metadata["namespace"].text(), metadata["name"].text())});
  }
  return breakers;
}

std::string render_repair_rows(const std::vector<RepairRow>& rows,
                               const Result<std::vector<OpenBreaker>>& breakers, int64_t now) {
  std::string text =
      breakers ? "" : "not checked: the breaker: " + printable(breakers.error().message) + "\n\n";
  for (const OpenBreaker& breaker : breakers.value_or(std::vector<OpenBreaker>()))
    text +=
        fmt::format("The breaker is open: {}.\nOnce the cause is understood, close it:\n  {}\n\n",
                    printable(breaker.reason), printable(command_for_reader({.command = breaker.command})));
  if (rows.empty()) return text + "No agent reports a GPU to repair.\n";
  const auto cell = [](const std::string& value) { return value.empty() ? "-" : printable(value); };
  std::vector<Strings> table = {{"NODE", "PHASE", "FOR", "CAUSE", "GPUS", "PODS", "DETAIL"}};
  for (const RepairRow& row : rows) {
    const std::string silence = row.is_agent_silent ? "its agent is silent" : "";
    table.push_back({cell(row.node), row.phase,
                     row.since ? format_duration(std::max<int64_t>(0, now - *row.since)) : "-",
                     cell(row.cause), cell(join_some(row.gpus, 2)), cell(join_some(row.pods, 2)),
                     cell(silence + (silence.empty() || row.reason.empty() ? "" : "; ") + row.reason)});
  }
  return text + format_table(table);
}

Tree repair_rows_to_json(const std::vector<RepairRow>& rows,
                         const Result<std::vector<OpenBreaker>>& breakers) {
  Tree nodes = Tree::List();
  for (const RepairRow& row : rows) {
    nodes.push(Tree::object({{"node", row.node},
                             {"phase", row.phase},
                             {"since", row.since ? Tree(format_rfc3339(*row.since)) : Tree()},
                             {"cause", Tree::text_or_null(row.cause)},
                             {"reason", Tree::text_or_null(row.reason)},
                             {"gpus", row.gpus},
                             {"pods", row.pods},
                             {"agent_silent", row.is_agent_silent}}));
  }
  Tree open = Tree::List();
  for (const OpenBreaker& breaker : breakers.value_or(std::vector<OpenBreaker>()))
    open.push(Tree::object({{"reason", breaker.reason}, {"command", breaker.command}}));
  return Tree::object(
      {{"schema", "gpunode.repairs/1"}, {"open_breakers", breakers ? open : Tree()}, {"nodes", nodes}});
}

}  // namespace

int show_repairs(const Kubectl& kubectl, const NodeFilter& filter, bool json) {
  Strings arguments = {"nodes", kRepairColumns};
  if (!filter.selector.empty()) arguments.push_back("--selector=" + filter.selector);
  const Result<std::string> listed = kubectl.get(arguments);
  if (!listed) return print_error(listed.error().message, kExitUnknown);
  const int64_t now = std::time(nullptr);
  std::vector<RepairRow> rows;
  bool has_agent = false;
  for (const std::string_view line : lines(*listed)) {
    const Views cells = split(line, '\t');
    if (cells.size() != 4) continue;
    const WatchedNode node = node_in_row(cells);
    has_agent = has_agent || node.heartbeat;
    if (std::optional<RepairRow> row = repair_row_of(node, now)) rows.push_back(std::move(*row));
  }
  if (!has_agent) return print_error("no node has a gpunode agent", kExitUnknown);
  const Result<std::vector<OpenBreaker>> breakers = find_open_breakers(kubectl, filter);
  const bool has_problem =
      (breakers && !breakers->empty()) || std::ranges::any_of(rows, [](const RepairRow& row) {
        return !row.gpus.empty() || (row.since && row.phase != name_of(RepairPhase::in_service));
      });
  const bool has_doubt =
      !breakers || std::ranges::any_of(rows, [](const RepairRow& row) { return !row.since; });
  const int code = has_problem ? kExitProblem : has_doubt ? kExitUnknown : kExitFine;
  return json ? print_json(repair_rows_to_json(rows, breakers), code)
              : print(render_repair_rows(rows, breakers, now), code);
}

}  // namespace gpunode
