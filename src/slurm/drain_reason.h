#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checks/check.h"
#include "knowledge/catalog.h"
#include "slurm/scontrol.h"

namespace gpunode {

enum class DrainStage : uint8_t { none, waiting, repairing, rebooting, needs_person, failed };
constexpr auto names_of(DrainStage /*tag*/) {
  return std::to_array<std::string_view>(
      {"", "waiting", "repairing", "rebooting", "needs a person", "repair failed, needs a person"});
}

// How far `slurm repair` has come.
struct DrainProgress {
  DrainStage stage = DrainStage::none;
  bool has_rebooted = false;  // gpunode has asked for a reboot, after which Slurm leaves the node down
  std::string note;

  // Such a node counts against the budget.
  [[nodiscard]] bool is_under_way() const {
    return stage == DrainStage::repairing || stage == DrainStage::rebooting;
  }
};

// Why gpunode drains a node. The reason outlasts a reboot, so it says what must pass to lift the drain:
//   gpunode[nvlink-down]: TEXT (boot 5d1c0a52) #SEAL
//   gpunode[check memory,nccl standard nccl_busbw]: TEXT #SEAL
//   gpunode[gpu-xid-fault] repairing (reboot ordered): TEXT (boot 5d1c0a52) {NOTE} #SEAL
struct DrainReason {
  std::string finding;  // doctor's id; "" if tests failed
  Strings tests;
  CheckLevel level = CheckLevel::quick;
  Strings floors;  // that the tests fell below: the figures of minimums, and "baseline"
  std::string text;
  std::string boot;  // see boot_tag(); "" if it is not known
  DrainProgress progress;

  [[nodiscard]] ClearsBy clears_by() const;
  // Whether a clean scan is not enough for a finding's drain.
  [[nodiscard]] bool needs_test() const {
    return tests.empty() && (clears_by() == ClearsBy::test || progress.has_rebooted);
  }
};

// Enough of a boot's id to tell it from another.
inline std::string boot_tag(const std::string& boot_id) { return boot_id.substr(0, 8); }

std::string to_text(const DrainReason& reason);
// Nothing for a reason that someone else wrote, or has edited since.
std::optional<DrainReason> parse_drain_reason(std::string_view text);
// The same, if the node is drained with it, or down after gpunode's own reboot.
std::optional<DrainReason> own_drain(const SlurmNode& node);

// What a node that is drained for `held` should say now; nothing if `held` will do. It never asks less.
std::optional<DrainReason> revise_reason(const DrainReason& held, DrainReason fresh);

}  // namespace gpunode
