#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "checks/check.h"
#include "remedy/executor.h"
#include "repair/plan.h"

// Cures a node's unfit GPUs, tests them and returns them. See docs/repair.md.
namespace gpunode {

struct RepairStep;

struct RepairRequest {
  std::string root = "/", driver_root;
  std::optional<Policy> policy;
  RepairRules rules;  // its `gpus` may be any names that `check` takes
  bool dry_run = false;
  bool may_kill = false;  // end the processes in the way
  CheckLevel level = CheckLevel::quick;
  Seconds reset_timeout{120};
  // Starts a reboot, and may return before it. By default, systemd is asked.
  std::function<Result<void>()> reboot;
  // Asked before each step, with the node's lock held. If it fails, the step is neither made nor counted.
  std::function<Result<void>(const RepairStep&)> before_step;
  std::function<void(const std::string&)> on_progress = [](const std::string& /*line*/) {};
};

struct RepairStep {
  ActionKind action{};
  Strings gpus;  // by address
  std::string summary;
  StepStatus status = StepStatus::proposed;
  std::string error;
};

struct RepairOutcome {
  std::string node;
  RepairPlan plan;                // as it stands afterwards, with the GPUs that were repaired
  std::vector<RepairStep> steps;  // that were made, and then those that are left
};

// Each step follows from a new look at the node, so a run goes on where an earlier one was killed. An error
// is the caller's: a wrong root, or a GPU that the node does not have.
[[nodiscard]] Result<RepairOutcome> run_repair(const RepairRequest& request);

// The document gpunode.repair/1.
Tree repair_outcome_to_json(const RepairOutcome& outcome);

}  // namespace gpunode
