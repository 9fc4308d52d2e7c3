#pragma once

#include "base/text.h"

namespace gpunode {

// The whole command line under the name nvidia-container-cli. `words` are without that name.
int run_container_cli(const Strings& words);

}  // namespace gpunode
