#pragma once

#include "base/text.h"

namespace gpunode {

// `gpunode hook` and nvidia-cdi-hook. `words` start with the hook's name.
int run_hook_command(const Strings& words);

}  // namespace gpunode
