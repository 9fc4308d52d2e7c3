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
// Why the node is not known to be fine, though no fault was found; "" if it is.
std::string doubt_in(const NodeEvidence& evidence);
// Whether the tests that end a fault of ClearsBy::test have passed on every GPU.
bool passed_clearing_tests(const NodeEvidence& evidence);
// Whether the node has been rebooted since that drain.
bool was_rebooted(const System& system, const DrainReason& held, const SlurmNode& node);
// Why this evidence does not lift that drain; "" if it does.
std::string why_not_resume(const NodeEvidence& evidence, const DrainReason& held, const SlurmNode& node);

}  // namespace gpunode
