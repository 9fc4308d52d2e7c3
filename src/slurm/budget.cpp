#include "slurm/budget.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "slurm/drain_reason.h"

namespace gpunode {
namespace {

constexpr size_t kLeastNodesWithOneCause = 3, kLeastPercentWithOneCause = 20;
constexpr size_t kLeastFailedRepairs = 3;

struct ClusterCount {
  size_t gpu_nodes = 0, with_cause = 0;
  Strings under_repair, failed;  // other nodes
};

ClusterCount count_cluster(const std::vector<SlurmNode>& nodes, const std::string& own_name,
                           const std::string& cause) {
  ClusterCount count;
  for (const SlurmNode& node : nodes) {
    const std::optional<DrainReason> held = own_drain(node);
    // Cloud nodes that are switched off would make any share look small.
    if (!held && (!node.has_gpus || has(node.states, "POWERED_DOWN"))) continue;
    ++count.gpu_nodes;
    if (!held) continue;
    if (held->finding == cause) ++count.with_cause;
    if (node.name == own_name) continue;
    if (held->progress.is_under_way()) count.under_repair.push_back(node.name);
    if (held->progress.stage == DrainStage::failed) count.failed.push_back(node.name);
  }
  return count;
}

}  // namespace

std::optional<NodeBudget> parse_node_budget(std::string_view text) {
  const bool is_percent = text.ends_with('%');
  const uint64_t amount = to_unsigned(text.substr(0, text.size() - (is_percent ? 1 : 0))).value_or(0);
  if (amount == 0 || (is_percent && amount > 100)) return std::nullopt;
  return NodeBudget{.amount = amount, .is_percent = is_percent};
}

std::string to_text(const NodeBudget& budget) {
  return fmt::format("{}{}", budget.amount, budget.is_percent ? "%" : "");
}

// The obstacles name no changing figure, since each new text is a write to slurmctld and to its accounting.
Clearance find_clearance(const std::vector<SlurmNode>& nodes, const std::string& own_name,
                         const std::string& cause, const NodeBudget& budget) {
  const ClusterCount count = count_cluster(nodes, own_name, cause);
  const bool is_widespread = count.with_cause >= kLeastNodesWithOneCause &&
                             count.with_cause * 100 >= count.gpu_nodes * kLeastPercentWithOneCause;
  if (is_widespread || (count.with_cause > 1 && count.with_cause == count.gpu_nodes))
    return {.obstacle = "the breaker is open: too many nodes have this fault for it to be one GPU's"};
  if (count.failed.size() >= kLeastFailedRepairs)
    return {.obstacle = "the breaker is open: repairs have failed on " + join_some(count.failed)};

  const size_t most =
      budget.is_percent ? std::max<size_t>(1, count.gpu_nodes * budget.amount / 100) : budget.amount;
  if (count.under_repair.size() < most) return {};
  const auto ahead =
      std::ranges::count_if(count.under_repair, [&](const std::string& name) { return name < own_name; });
  return {.obstacle = fmt::format("the budget of {} under repair is used up", count_of(most, "node")),
          .has_priority = std::cmp_less(ahead, most)};
}

}  // namespace gpunode
