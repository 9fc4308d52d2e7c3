#pragma once

#include "slurm/hook_scan.h"

// Draining and resuming, without touching what a person or Slurm has set.
namespace gpunode {

// `node` is Slurm's word from just before.
SlurmOutcome drain_node(HookScan& scan, const DrainReason& fault, const Result<SlurmNode>& node);
// Only if the scan lifts the drain, and the node's reason is still that of `before`.
SlurmOutcome resume_node(HookScan& scan, const SlurmNode& before, const DrainReason& held);
SlurmOutcome keep_drained(const HookScan& scan, const std::string& obstacle);
SlurmOutcome without_slurm(HookScan& scan, const Error& error);

}  // namespace gpunode
