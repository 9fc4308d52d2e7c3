#pragma once

#include <optional>
#include <string_view>

#include "driver/gpu.h"

namespace gpunode {

// NVML's brand as NVIDIA_REQUIRE_CUDA spells it: "tesla", "geforcertx".
std::string_view brand_name(std::optional<unsigned> brand);
// On a consumer GPU a forward-compatibility libcuda fails with error 804, while the node's libcuda may work.
bool is_consumer_gpu(const Gpu& gpu);

}  // namespace gpunode
