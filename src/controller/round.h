#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "controller/state_machine.h"

// One pass over the cluster: the budget, the queue and the breaker. It calls nothing itself.
namespace gpunode {

struct ClusterView {
  std::vector<WatchedNode> nodes;  // those that is_involved()
  int64_t gpu_nodes = 0;
  int64_t now = 0;
};

// False for a node that has no fault and has never had a repair.
bool is_involved(const WatchedNode& node);
int64_t budget_of(const ControllerRules& rules, int64_t gpu_nodes);
int64_t count_under_repair(const ClusterView& view);

// Why the breaker has to open, or "". What happened up to `closed_at` does not count.
std::string why_open_breaker(const ClusterView& view, const ControllerRules& rules, int64_t closed_at);

struct RoundActions {
  // Empty if the progress is not known.
  std::function<std::optional<EvictionProgress>(const WatchedNode&, const DrainOrder&)> drain;
  // Stores the state and its cordon, unless the Node has changed.
  std::function<void(const WatchedNode&, const RepairState&)> store;
};

void run_round(const ClusterView& view, const ControllerRules& rules, bool is_breaker_open,
               const RoundActions& actions);

}  // namespace gpunode
