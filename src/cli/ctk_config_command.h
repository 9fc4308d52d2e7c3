#pragma once

#include "cli/arguments.h"

namespace gpunode {

// `nvidia-ctk config`, which edits the toolkit's config.toml.
void declare_ctk_config(Arguments program);

}  // namespace gpunode
