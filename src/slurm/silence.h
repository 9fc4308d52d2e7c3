#pragma once

#include <string>

#include "base/clock.h"
#include "driver/gpu.h"

namespace gpunode {

// For how long the driver has been hung, by this look and the earlier ones that found it so. Slurm ends a
// health check before a minute is up, so the start of the silence is noted in /run/gpunode.
Clock::duration track_silence(const std::string& root, const DriverState& driver, bool dry_run);

}  // namespace gpunode
