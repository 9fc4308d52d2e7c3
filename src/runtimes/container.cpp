#include "runtimes/container.h"

namespace gpunode {

Strings Container::visible_devices() const {
  const Strings devices = owned(words(variable("NVIDIA_VISIBLE_DEVICES"), ", "));
  return has(devices, "void") || has(devices, "none") ? Strings() : devices;
}

std::optional<int64_t> Container::handler_chosen() const {
  if (sandbox_started) return sandbox_started;
  return created ? created : started;
}

Environment keep_allowed(const Environment& environment) {
  constexpr size_t kLongestValue = 8192;
  Environment kept;
  for (const char* name :
       {"NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "NVIDIA_REQUIRE_CUDA",
        "NVIDIA_DISABLE_REQUIRE", "CUDA_VERSION", "CUDA_VISIBLE_DEVICES", "LD_LIBRARY_PATH", "LD_PRELOAD",
        "NCCL_P2P_DISABLE", "NCCL_SHM_DISABLE", "NCCL_IB_HCA", "NCCL_IB_DISABLE", "NCCL_NET",
        "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "KUBERNETES_SERVICE_PORT"}) {
    if (const auto found = environment.find(name); found != environment.end())
      kept[name] = shorten(found->second, kLongestValue);
  }
  return kept;
}

}  // namespace gpunode
