#pragma once

#include <optional>
#include <string>

#include "repair/cluster_protocol.h"

// One node's next state, as a pure function of present facts. docs/controller.md has the phases.
namespace gpunode {

// Times are in seconds.
struct ControllerRules {
  bool may_evict = false, may_reset = false, may_reboot = false;
  int64_t budget = 10;  // nodes under repair at once
  bool is_budget_a_percentage = true;
  int64_t drain_timeout = 1800, step_timeout = 1800, agent_timeout = 900;

  [[nodiscard]] bool only_reports() const { return !may_evict && !may_reset && !may_reboot; }
};

// What the rest of the cluster means for one node.
struct ClusterFacts {
  int64_t now = 0;
  bool has_room = false;   // in the budget
  bool has_queue = false;  // another node waits for that room
  bool is_breaker_open = false;
};

// The pods that have to leave a node.
struct DrainOrder {
  Strings pod_uids;
  bool is_full = false;    // for a reboot: also all that do not belong to the node itself
  bool may_evict = false;  // else they are only waited for
  int64_t since = 0;
  std::string cause;
  GPUNODE_FIELDS(pod_uids, is_full, may_evict, since, cause)
};

struct EvictionProgress {
  Strings remaining;    // "namespace/name"
  std::string refusal;  // of an eviction
  GPUNODE_FIELDS(remaining, refusal)
};

struct Decision {
  RepairState state;
  std::optional<DrainOrder> drain;  // carry it out, and decide again with its progress
  bool waits_for_room = false;
};

Decision decide(const WatchedNode& node, const ControllerRules& rules, const ClusterFacts& facts,
                const std::optional<EvictionProgress>& progress = std::nullopt);

bool is_agent_silent(const WatchedNode& node, int64_t agent_timeout, int64_t now);
// Null unless it is of this boot, and both the node and its agent are up.
const RepairReport* current_report(const WatchedNode& node, int64_t agent_timeout, int64_t now);
// False for a node-wide fault that no step cures and that harms no running pod, such as a driver that has
// yet to load.
bool concerns_controller(const RepairReport& report);

}  // namespace gpunode
