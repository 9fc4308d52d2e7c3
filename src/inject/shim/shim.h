#pragma once

#include "base/result.h"
#include "base/text.h"

namespace gpunode {

// Adds the GPUs that a new container asks for to its config.json, and then replaces this process with runc or
// crun, passing on `words`. It returns only to refuse, after writing the reason to the runtime's log.
Error exec_runtime_with_gpus(const Strings& words);

}  // namespace gpunode
