#pragma once

#include <optional>
#include <string>

#include "base/clock.h"
#include "checks/check.h"
#include "diagnose/report.h"
#include "slurm/drain_reason.h"
#include "slurm/scontrol.h"
#include "snapshot/snapshot.h"

// What a look at the node, and its tests, prove. Pure functions.
namespace gpunode {

struct NodeEvidence {
  Snapshot snapshot;
  Report report;
  std::optional<CheckReport> check;
  Strings floors;             // that the tests were held to, as in a DrainReason
  std::string not_tested;     // why tests that were asked for could not be started
  std::string brief_silence;  // the call that got no answer, while that is no fault yet
};

// A call that got no answer, if it has not lasted `max_silence` and nothing else shows a hang; else "".
std::string find_brief_silence(const DriverState& driver, Seconds max_silence);
// The fault that takes the node out of service. Warnings, unknowns and a job's own faults are none.
std::optional<DrainReason> fault_in(const NodeEvidence& evidence);
// Whether doctor found such a fault on one of these GPUs, by PCI address, or on the node as a whole.
bool has_fault_on(const NodeEvidence& evidence, const Strings& addresses);
// Why the node is not known to be fine, though no fault was found; "" if it is.
std::string doubt_in(const NodeEvidence& evidence);
// Why this evidence does not lift that drain; "" if it does.
std::string why_not_resume(const NodeEvidence& evidence, const DrainReason& held, const SlurmNode& node);

}  // namespace gpunode
