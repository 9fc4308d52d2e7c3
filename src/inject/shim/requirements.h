#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// NVIDIA_REQUIRE_CUDA and similar variables: "cuda>=12.4 brand=tesla,driver>=535,driver<536".
namespace gpunode {

// One GPU under one driver. An unknown value is "", which meets every condition.
struct GpuPlatform {
  std::string cuda, driver, arch, brand;
};

// A space is "or", and a comma, which binds tighter, is "and". Fails on a condition that it cannot read.
[[nodiscard]] Result<bool> meets(const GpuPlatform& platform, std::string_view requirement);

}  // namespace gpunode
