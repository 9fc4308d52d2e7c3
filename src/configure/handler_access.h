#pragma once

#include <cstdint>

#include "configure/plan.h"

// Which containers may ask the nvidia handler for GPUs. The toolkit's file says that, to NVIDIA's handler and
// to gpunode's.
namespace gpunode {

constexpr const char* kToolkitConfigPath = "/etc/nvidia-container-runtime/config.toml";

enum class HandlerAccess : uint8_t {
  mounts_only,          // a pod cannot make such a mount, so it gets only what a device plugin gave it
  mounts_and_variable,  // the step before that, while pods still rely on NVIDIA_VISIBLE_DEVICES
  variable_as_before,   // takes gpunode's own closing back, and leaves the mounts that pods may rely on
};

// These write nothing; carry_out() does, with a backup.
[[nodiscard]] Result<Plan> plan_handler_access(const Host& host, HandlerAccess access);
[[nodiscard]] Result<Plan> plan_handler_access_undo(const Host& host);

}  // namespace gpunode
