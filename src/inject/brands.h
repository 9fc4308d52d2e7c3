#pragma once

#include <optional>
#include <string_view>

#include "driver/gpu.h"

namespace gpunode {

// NVML's brand as libnvidia-container spells it: "Tesla", "GeForceRTX". NVIDIA_REQUIRE_CUDA has it in lower
// case.
std::string_view brand_label(std::optional<unsigned> brand);
// On a consumer GPU a forward-compatibility libcuda fails with error 804, while the node's libcuda may work.
bool is_consumer_gpu(const Gpu& gpu);

}  // namespace gpunode
