#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/check.h"
#include "driver/driver_limits.h"
#include "slurm/evidence.h"
#include "slurm/scontrol.h"

// Looks at the node on Slurm's behalf, and drains or resumes it. docs/slurm.md has the rules.
namespace gpunode {

enum class SlurmHook : uint8_t { prolog, epilog, health, check };
enum class SlurmAction : uint8_t { none, drained, kept, resumed, failed };
constexpr auto names_of(SlurmAction /*tag*/) {
  return std::to_array<std::string_view>({"none", "drained", "kept", "resumed", "failed"});
}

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
  bool in_background = false;                 // left behind by a hook that ran out of time
  std::string job_gpus, job_visible_devices;  // of a prolog's or an epilog's job
};

struct SlurmOutcome {
  // failed: a fault. In a prolog or an epilog, only one that the job's GPUs have.
  CheckStatus status = CheckStatus::skipped;
  SlurmAction action = SlurmAction::none;
  std::string message;
  std::optional<NodeEvidence> evidence;
};

SlurmOutcome run_slurm_hook(const SlurmRequest& request);

}  // namespace gpunode
