#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/result.h"
#include "base/tree.h"

namespace gpunode {

// A GpuConfig or a MigDeviceConfig of NVIDIA's API, resource.nvidia.com/v1beta1.
struct ClaimParameters {
  bool is_for_mig = false, uses_mps = false;
  std::string time_slice;  // "" for the default
  std::optional<int64_t> thread_percentage, memory_mib;
  std::map<std::string, int64_t> device_memory_mib;  // by UUID, or by index among the devices that it is for
};

// An error names the key and the cause.
[[nodiscard]] Result<ClaimParameters> parse_claim_parameters(const Tree& parameters);

}  // namespace gpunode
