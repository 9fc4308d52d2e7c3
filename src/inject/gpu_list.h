#pragma once

#include <string_view>

#include "driver/driver_job.h"

// Which GPUs and MIG instances there are, and no more. The shim asks at every container's start.
namespace gpunode {

constexpr std::string_view kGpuListJob = "gpu-list";

// One worker with one answer. Only if that fails does query_driver() find out which GPU is to blame.
DriverState list_gpus(const DriverRequest& request, Clock::time_point deadline);

// The worker's side. It sends no state if NVML fails as a whole.
void serve_gpu_list_job(const Host& host, const DriverRequest& request);

}  // namespace gpunode
