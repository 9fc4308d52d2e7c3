#include "controller/round.h"

#include <algorithm>
#include <map>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr int64_t kSpreadSeconds = 3600;
constexpr int64_t kLeastSpreadNodes = 3, kLeastSpreadPercent = 20;
constexpr size_t kMostFailuresInARow = 3;

std::string find_spreading_cause(const ClusterView& view, const ControllerRules& rules, int64_t closed_at) {
  std::map<std::string, int64_t> nodes_by_cause;
  for (const WatchedNode& node : view.nodes) {
    // As it is about to be stored, so that a fault counts before any node is cordoned for it.
    const RepairState state = decide(node, rules, {.now = view.now}).state;
    if (state.opened > std::max(closed_at, view.now - kSpreadSeconds)) ++nodes_by_cause[state.cause];
  }
  for (const auto& [cause, count] : nodes_by_cause) {
    if (count >= kLeastSpreadNodes && 100 * count >= kLeastSpreadPercent * view.gpu_nodes)
      return fmt::format("{} appeared on {} of {} GPU nodes within an hour", cause, count, view.gpu_nodes);
  }
  return {};
}

std::string find_failures_in_a_row(const ClusterView& view, int64_t closed_at) {
  int64_t last_success = closed_at;
  for (const WatchedNode& node : view.nodes) last_success = std::max(last_success, node.state.repaired);
  Strings failed;
  for (const WatchedNode& node : view.nodes) {
    if (node.state.failed > last_success) failed.push_back(node.name);
  }
  if (failed.size() < kMostFailuresInARow) return {};
  return fmt::format("{} repairs failed in a row: {}", failed.size(), join_some(failed));
}

}  // namespace

bool is_involved(const WatchedNode& node) {
  return node.is_state_damaged || node.state.since != 0 || (node.report && !node.report->unfit.empty());
}

int64_t budget_of(const ControllerRules& rules, int64_t gpu_nodes) {
  return std::max<int64_t>(1, rules.is_budget_a_percentage ? gpu_nodes * rules.budget / 100 : rules.budget);
}

int64_t count_under_repair(const ClusterView& view) {
  return std::ranges::count_if(view.nodes, [](const WatchedNode& node) {
    return node.state.is_under_way() || (node.is_state_damaged && node.is_cordoned);
  });
}

std::string why_open_breaker(const ClusterView& view, const ControllerRules& rules, int64_t closed_at) {
  if (rules.only_reports()) return {};
  const std::string spread = find_spreading_cause(view, rules, closed_at);
  return spread.empty() ? find_failures_in_a_row(view, closed_at) : spread;
}

void run_round(const ClusterView& view, const ControllerRules& rules, bool is_breaker_open,
               const RoundActions& actions) {
  int64_t room = budget_of(rules, view.gpu_nodes) - count_under_repair(view);
  ClusterFacts facts{.now = view.now, .has_room = room > 0, .is_breaker_open = is_breaker_open};
  facts.has_queue = std::ranges::any_of(
      view.nodes, [&](const WatchedNode& node) { return decide(node, rules, facts).waits_for_room; });
  // The longest wait goes first, and then the fewest tries. Room that is freed is given out in the next
  // round, to keep that order.
  std::multimap<std::pair<int64_t, size_t>, const WatchedNode*> queue;
  for (const WatchedNode& node : view.nodes) {
    const int64_t since = node.state.phase == RepairPhase::in_service ? view.now : node.state.since;
    queue.emplace(std::pair(since, node.state.starts.size()), &node);
  }
  for (const auto& [place, node] : queue) {
    facts.has_room = room > 0;
    Decision decision = decide(*node, rules, facts);
    if (decision.drain) decision = decide(*node, rules, facts, actions.drain(*node, *decision.drain));
    if (decision.state == node->state) continue;
    actions.store(*node, decision.state);
    // A write without an answer may have been made.
    if (decision.state.is_under_way() && !node->state.is_under_way()) --room;
  }
}

}  // namespace gpunode
