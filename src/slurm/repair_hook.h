#pragma once

#include "slurm/hook_scan.h"

namespace gpunode {

// `slurm repair`: takes a node that gpunode has drained as far towards service as it can go now. Slurm holds
// the progress, in the node's reason, so the next run goes on from there.
SlurmOutcome run_repair_hook(HookScan& scan);

}  // namespace gpunode
