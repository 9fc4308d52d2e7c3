#pragma once

#include <vector>

#include "health/remembering.h"
#include "slurm/hook.h"

namespace gpunode {

// In an epilog, the job's GPUs, so that the history can say whom their faults hit. Otherwise none.
std::vector<GpuTenant> tenancy_of_ended_job(const SlurmRequest& request, const Snapshot& snapshot);

}  // namespace gpunode
