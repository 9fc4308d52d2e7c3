#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "driver/driver_limits.h"
#include "health/health.h"
#include "snapshot/snapshot.h"

// The next step for each unfit GPU, as a pure function of the node. docs/repair.md has the ladder.
namespace gpunode {

// From the least disruptive.
enum class RepairAction : uint8_t { none, test, reset, reboot };
constexpr auto names_of(RepairAction /*tag*/) {
  return std::to_array<std::string_view>({"none", "test", "reset", "reboot"});
}

// Of several, the later one is the node's. Only `planned` comes before all, since there is work to do.
enum class RepairStatus : uint8_t {
  nothing_to_do,
  repaired,
  planned,
  blocked,
  needs_person,
  failed,
  rebooting
};
constexpr auto names_of(RepairStatus /*tag*/) {
  return std::to_array<std::string_view>(
      {"nothing-to-do", "repaired", "planned", "blocked", "needs-person", "failed", "rebooting"});
}

struct RepairRules {
  Strings gpus;  // by address; empty for all. A named GPU is also reset for a warning that asks for that
  bool may_reset = true, may_reboot = false;
  bool already_reset = false;  // a person has reset or mended them, so they only need their tests
  std::string why_no_reset;    // "" if the node can reset a GPU at all
  Seconds least_silence = kSilenceToActOn;
};

struct GpuRepair {
  std::string gpu;    // its address; "" for a fault of all GPUs, or of one that has left the bus
  Strings with;       // its NVLink peers, if they have to be reset with it
  std::string cause;  // a finding's id
  RepairAction action = RepairAction::none;  // the next step, even while that is blocked
  RepairStatus status = RepairStatus::planned;
  std::string reason;  // for any status but planned and repaired
  GPUNODE_FIELDS(gpu, with, cause, action, status, reason)

  [[nodiscard]] bool is_planned() const { return status == RepairStatus::planned; }
  [[nodiscard]] bool is_allowed_by(const RepairRules& rules) const {
    return action == RepairAction::reset ? rules.may_reset
                                         : action != RepairAction::reboot || rules.may_reboot;
  }
  // The GPUs that its step touches; none stands for all.
  [[nodiscard]] Strings addresses() const;
};

struct RepairPlan {
  std::vector<GpuRepair> repairs;
  std::string doubt;  // why the GPUs without a repair are not known to be fit; "" if they are
  GPUNODE_FIELDS(repairs, doubt)

  [[nodiscard]] RepairStatus status() const;
  // Of the repairs that are neither planned nor done, or else the doubt.
  [[nodiscard]] std::string reason() const;
  // The most disruptive of the planned steps.
  [[nodiscard]] RepairAction next_action() const;
};

// It does not look at who uses the GPUs: see repair/holders.h.
RepairPlan plan_repair(const Snapshot& snapshot, const Report& report, const RepairRules& rules);

// The faults that a GPU has, beside its unfinished repair; "" if there are none.
std::string remaining_fault(const Snapshot& snapshot, const std::string& gpu, Seconds least_silence);
// The kernel messages that a reset of these GPUs ends; for none, of all.
KernelLog events_of(const Snapshot& snapshot, const Strings& gpus);
// The PCI bus was read, and has no GPU at this address.
bool is_gone(const Snapshot& snapshot, const std::string& gpu);
const Incident* find_open_incident(const Incidents& incidents, std::string_view gpu);

}  // namespace gpunode
