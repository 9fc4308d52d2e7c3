#pragma once

#include "slurm/hook_scan.h"

namespace gpunode {

// `slurm health` and `slurm check`: drains or resumes the node as a whole.
SlurmOutcome run_node_hook(HookScan& scan);

}  // namespace gpunode
