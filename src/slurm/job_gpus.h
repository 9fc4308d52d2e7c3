#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"

namespace gpunode {

struct Snapshot;

struct JobGpus {
  Strings uuids;      // of whole GPUs, or of MIG instances
  Strings addresses;  // of the GPUs that those are, or are part of
};

// SLURM_JOB_GPUS counts places in slurmd's own list of devices, which follows neither minors nor NVML.
// Fails rather than guess: a wrong guess would test another job's GPU.
[[nodiscard]] Result<JobGpus> find_job_gpus(const Snapshot& snapshot, std::string_view slurm_job_gpus,
                                            std::string_view cuda_visible_devices);

}  // namespace gpunode
