#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/check.h"
#include "driver/driver_limits.h"
#include "repair/repair.h"
#include "slurm/budget.h"
#include "slurm/evidence.h"
#include "slurm/scontrol.h"

// What a `gpunode slurm` command is asked for, and what came of it.
namespace gpunode {

enum class SlurmHook : uint8_t { prolog, epilog, health, check, repair };
enum class SlurmAction : uint8_t { none, drained, kept, resumed, failed };
constexpr auto names_of(SlurmAction /*tag*/) {
  return std::to_array<std::string_view>({"none", "drained", "kept", "resumed", "failed"});
}

struct SlurmRepairSettings {
  RepairRules rules;
  NodeBudget budget;
  // Every node's health program has to have run before a fault is known to be this node's alone.
  uint64_t settle_seconds = 420;
};

struct SlurmRequest {
  SlurmHook hook = SlurmHook::health;
  Scontrol scontrol;
  CheckRequest check;  // its root is doctor's too
  Seconds timeout{};
  Seconds max_silence = kSilenceToActOn;
  std::optional<Policy> policy;
  bool run_tests = false;
  bool only_if_drained = false;
  bool dry_run = false;
  bool in_background = false;  // started by a hook, which does not wait for it
  bool starts_repair = false;  // for the health program
  SlurmRepairSettings repair;
  std::string job_gpus, job_visible_devices;  // of a prolog's or an epilog's job
  std::optional<uint64_t> job_uid;
  bool ends_leftovers = false;  // for the epilog

  [[nodiscard]] RepairRequest for_repair() const {
    RepairRules rules = repair.rules;
    rules.least_silence = max_silence;
    return {.root = check.root,
            .driver_root = check.driver_root,
            .policy = policy,
            .rules = rules,
            .dry_run = dry_run};
  }
};

struct SlurmOutcome {
  // failed: a fault. In a prolog or an epilog, only one that the job's GPUs have.
  CheckStatus status = CheckStatus::skipped;
  SlurmAction action = SlurmAction::none;
  std::string message;
  std::optional<NodeEvidence> evidence;
  std::optional<RepairOutcome> repair;
};

}  // namespace gpunode
