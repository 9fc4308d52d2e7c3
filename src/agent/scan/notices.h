#pragma once

#include "agent/notice.h"
#include "health/health.h"

namespace gpunode {

// The report's errors and warnings, each with the GPUs that these faults make unfit, and the pods that it
// touches.
Notices notices_of(const Snapshot& snapshot, const Report& report, const std::vector<Fault>& faults);
bool names_a_pod(const Snapshot& snapshot, const Finding& finding);
// The pods that were given one of these GPUs, whether or not they run; each once for each such container.
std::vector<AffectedPod> pods_with_gpus(const Snapshot& snapshot, const Strings& addresses);

}  // namespace gpunode
