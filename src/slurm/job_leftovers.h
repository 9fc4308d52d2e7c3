#pragma once

#include "slurm/hook_scan.h"

namespace gpunode {

// Ends the processes that the epilog's job has left on a GPU, and looks again. Returns what to add to the
// hook's message.
std::string end_job_leftovers(HookScan& scan);

}  // namespace gpunode
