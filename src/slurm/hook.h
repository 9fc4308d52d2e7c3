#pragma once

#include "slurm/request.h"

namespace gpunode {

// Looks at the node on Slurm's behalf, and drains, repairs or resumes it. docs/slurm.md has the rules.
SlurmOutcome run_slurm_hook(const SlurmRequest& request);

}  // namespace gpunode
