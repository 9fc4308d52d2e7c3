#pragma once

#include <string_view>

#include "host/elf.h"

namespace gpunode {

// The architectures that a CUDA library's kernels were compiled for: "sm_86" for machine code, "compute_90"
// for PTX. Empty if the file does not show them.
Strings parse_gpu_code(const ByteSource& source);
Strings read_gpu_code(const Host& root, std::string_view path);

}  // namespace gpunode
