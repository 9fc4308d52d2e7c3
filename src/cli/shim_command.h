#pragma once

#include "base/text.h"

namespace gpunode {

// `gpunode shim`, gpunode-runtime and nvidia-container-runtime. `words` are meant for runc or crun, which
// replaces this process; the function returns only to refuse.
int run_shim(const Strings& words);

}  // namespace gpunode
