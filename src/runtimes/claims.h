#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtimes/kubelet.h"

// The GPUs that the kubelet holds for DRA claims, whether gpunode's driver prepared them or NVIDIA's.
namespace gpunode {

// One entry for each pod and device. A claim that is not prepared yet has one without a device.
// Fails with ENOENT if the kubelet keeps no such record.
[[nodiscard]] Result<std::vector<Allocation>> read_claims_of_kubelet(const Host& host,
                                                                     const std::string& kubelet_root);

// The kubelet's --root-dir. Without `services`, its process is looked for only if there are signs of claims.
std::string find_kubelet_root(const Host& host, const Services* services);

// "nvidia3" for the DRA device "gpu-3", and for "gpu-3-mig-..."; "" for any other name.
std::string gpu_of_dra_device(std::string_view name);

// Whether the runtime put this claim's GPU into the container.
bool has_claimed_gpu(const Container& container, const Allocation& claimed);

}  // namespace gpunode
