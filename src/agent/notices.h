#pragma once

#include "agent/survey.h"
#include "diagnose/report.h"

namespace gpunode {

// The errors and warnings, each with the GPUs that it makes unfit and the pods that it touches.
Notices notices_of(const Snapshot& snapshot, const Report& report, const std::vector<NodeGpu>& cards);

}  // namespace gpunode
