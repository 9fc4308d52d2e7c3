#pragma once

#include "base/text.h"

namespace gpunode {

// `gpunode shim`, gpunode-runtime and nvidia-container-runtime. `words` are meant for runc or crun, which
// replaces this process; the function returns only to refuse.
int run_shim(const Strings& words);
// nvidia-container-runtime-hook, which Docker before 29.2 adds for `--gpus`. It gives a container what the
// shim would. The shim removes this hook from the containers that it serves itself.
int run_prestart_hook(const Strings& words);

}  // namespace gpunode
