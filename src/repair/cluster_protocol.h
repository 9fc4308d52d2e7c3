#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/tree.h"
#include "repair/plan.h"

// What a node's agent and the controller tell each other, in two annotations of the Node. See
// docs/controller.md.
namespace gpunode {

constexpr const char* kReportAnnotation = "gpunode/repair-report";
constexpr const char* kStateAnnotation = "gpunode/repair-state";
// It marks the nodes that count against the budget, so that they can be listed alone.
constexpr const char* kRepairingLabel = "gpunode/repairing";
constexpr const char* kEveryGpu = "all";

// A grant is a copy of this. It lapses with the boot, and as soon as a repair has changed the node's
// incidents.
struct PlannedStep {
  std::string boot, incident;
  RepairAction action = RepairAction::none;
  Strings gpus;  // addresses, or kEveryGpu
  bool operator==(const PlannedStep&) const = default;
  GPUNODE_FIELDS(boot, incident, action, gpus)
};

struct RepairReport {
  PlannedStep next;
  RepairStatus status = RepairStatus::blocked;
  std::string cause, reason;
  Strings unfit;                            // addresses, or kEveryGpu
  bool is_certain = false;                  // the other GPUs were examined
  std::map<std::string, std::string> pods;  // that have a faulty GPU: "namespace/name", by UID
  int64_t tested = 0;                       // when a repair last ended with a passed test
  GPUNODE_FIELDS_AS("next, status, cause, reason, unfit, certain, pods, tested", next, status, cause, reason,
                    unfit, is_certain, pods, tested)
};

enum class RepairPhase : uint8_t {
  in_service,
  waiting,
  draining,
  resetting,
  rebooting,
  testing,
  needs_person,
  cancelled
};
constexpr auto names_of(RepairPhase /*tag*/) {
  return std::to_array<std::string_view>({"in-service", "waiting", "draining", "resetting", "rebooting",
                                          "testing", "needs-person", "cancelled"});
}

// `earlier` is another's cordon, which the repair relies on and never lifts.
enum class Cordon : uint8_t { none, ours, earlier };
constexpr auto names_of(Cordon /*tag*/) {
  return std::to_array<std::string_view>({"none", "ours", "earlier"});
}

// What has been granted since the cordon.
struct Grants {
  PlannedStep last;
  Strings gpus;
  int64_t resets = 0, reboots = 0, tests = 0;
  int64_t tested_before = 0;  // the report's `tested` at the last grant
  bool operator==(const Grants&) const = default;
  GPUNODE_FIELDS(last, gpus, resets, reboots, tests, tested_before)
};

// Times are Unix seconds, on the controller's clock.
struct RepairState {
  RepairPhase phase = RepairPhase::in_service;
  std::string cause, reason;
  int64_t opened = 0, since = 0;  // when the fault was first reported, and when the phase began
  Cordon cordon = Cordon::none;
  Grants grants;
  Strings cleared;              // the UIDs of reported pods that are known to be gone
  std::vector<int64_t> starts;  // of the last day's repairs
  int64_t failed = 0, repaired = 0;
  bool operator==(const RepairState&) const = default;
  GPUNODE_FIELDS(phase, cause, reason, opened, since, cordon, grants, cleared, starts, failed, repaired)

  [[nodiscard]] bool is_under_way() const { return cordon != Cordon::none; }
};

// The few fields of a Node that bear on a repair.
struct WatchedNode {
  std::string name;
  std::string version;  // its resourceVersion
  std::string boot;
  bool is_ready = false, is_cordoned = false;
  std::optional<int64_t> heartbeat;  // of the agent's condition; none if it has never had an agent
  bool claims_no_problem = false;    // that condition is False
  std::string stand_back;            // why nothing may be done to it now
  std::optional<RepairReport> report;
  RepairState state;
  bool is_state_damaged = false;
  GPUNODE_FIELDS(name, version, boot, is_ready, is_cordoned, heartbeat, claims_no_problem, stand_back, report,
                 state, is_state_damaged)

  // The step that its agent may make now; its action is none if there is no such step.
  [[nodiscard]] PlannedStep standing_grant() const;
};

constexpr std::string_view kConditionType = "GPUProblem";
// Null if the Node has none of that type.
const Tree& find_node_condition(const Tree& node, std::string_view type);
WatchedNode read_watched_node(const Tree& node);

std::string to_annotation(const RepairReport& report);
std::string to_annotation(const RepairState& state);

}  // namespace gpunode
