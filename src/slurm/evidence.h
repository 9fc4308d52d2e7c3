#pragma once

#include <optional>
#include <string>

#include "checks/check.h"
#include "health/health.h"
#include "slurm/drain_reason.h"
#include "slurm/scontrol.h"
#include "snapshot/snapshot.h"

// What a scan of the node, and its tests, mean for a drain. Pure functions.
namespace gpunode {

constexpr std::string_view kLeftoverFinding = "gpu-process-orphaned";

struct NodeEvidence {
  Snapshot snapshot;
  Report report;
  Health health;
  std::optional<CheckReport> check;
  Strings floors;                  // that the tests were held to, as in a DrainReason
  std::string not_tested;          // why tests that were asked for could not be started
  bool is_briefly_silent = false;  // the driver gave no answer, but not for long enough to be a fault
};

// The fault that takes the node out of service. Warnings, unknowns and a job's own faults are none.
std::optional<DrainReason> fault_in(const NodeEvidence& evidence);
// Whether doctor found such a fault on one of these GPUs, by PCI address, or on the node as a whole.
bool has_fault_on(const NodeEvidence& evidence, const Strings& addresses);
// A process that has outlived its job: one on these GPUs, by PCI address, or one of this job on any. doctor
// only warns of it, but Slurm would give the GPU to the next job.
std::optional<DrainReason> leftover_in(const NodeEvidence& evidence, const Strings& addresses,
                                       const std::string& job = "");
// Why the node is not known to be fine, though no fault was found; "" if it is.
std::string doubt_in(const NodeEvidence& evidence);
// Whether the node has been rebooted since that drain.
bool was_rebooted(const System& system, const DrainReason& held, const SlurmNode& node);
// A state of the node that gpunode has not caused, and must not end; "" if there is none.
std::string why_slurm_holds(const SlurmNode& node, const DrainReason& held);
// Why this evidence does not lift that drain; "" if it does.
std::string why_not_resume(const NodeEvidence& evidence, const DrainReason& held, const SlurmNode& node);

}  // namespace gpunode
