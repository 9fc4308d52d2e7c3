#pragma once

#include "cli/arguments.h"

namespace gpunode {

// `system create-device-nodes` and `system create-dev-char-symlinks` of nvidia-ctk.
void declare_ctk_system(Arguments program);
void declare_cdi_generate(Arguments cdi);

}  // namespace gpunode
