#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "inject/inventory.h"
#include "inject/shim/refusal.h"
#include "inject/shim/request.h"

// NVIDIA_REQUIRE_CUDA and similar variables: "cuda>=12.4 brand=tesla,driver>=535,driver<536".
namespace gpunode {

// One GPU under one driver. An unknown value is "", which meets every condition.
struct GpuPlatform {
  std::string cuda, driver, arch, brand;
};

// A space is "or", and a comma, which binds tighter, is "and". Fails on a condition that it cannot read.
[[nodiscard]] Result<bool> meets(const GpuPlatform& platform, std::string_view requirement);

// Whether the container has any that are to be checked.
bool has_requirements(const ShimSettings& settings, const Variables& variables);
std::optional<Refusal> find_unmet_requirement(const Variables& variables, const Inventory& inventory,
                                              const std::vector<const GpuDevice*>& devices);

}  // namespace gpunode
