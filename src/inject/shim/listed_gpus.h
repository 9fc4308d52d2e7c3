#pragma once

#include <optional>

#include "driver/gpu.h"
#include "host/host.h"

namespace gpunode {

// The GPUs as /proc/driver/nvidia lists them now. Unlike NVML this starts no GPU, which takes a second for
// each without persistence mode. It gives nothing wherever NVML might answer otherwise: with MIG, in a job or
// a container, or after a GPU has failed.
std::optional<DriverState> read_listed_gpus(const Host& host);

}  // namespace gpunode
