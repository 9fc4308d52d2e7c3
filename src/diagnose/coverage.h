#pragma once

#include "diagnose/findings.h"
#include "diagnose/node.h"

// What could not be examined. None of it ever counts as a pass.
namespace gpunode {

// GPUs that the driver has, and that NVML does not list though nothing hides them.
size_t count_unlisted_gpus(const Snapshot& snapshot);
// For the commands that ask only the driver.
Gaps driver_gaps(const Snapshot& snapshot);
void note_gaps(const Node& node, Findings& out);
// Whether a Python environment was read.
bool saw_python(const Snapshot& snapshot);
// At most a few gaps of each area, and none twice.
Gaps condense(const Gaps& gaps);
Layer layer_of(const Gap& gap);

}  // namespace gpunode
