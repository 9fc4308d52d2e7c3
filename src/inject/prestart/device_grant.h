#pragma once

#include "host/device_nodes.h"

namespace gpunode {

// Adds `nodes` to what the process's cgroup allows, on cgroup v1 or v2, and checks the result.
[[nodiscard]] Result<void> allow_devices(const Host& host, int pid, const DeviceNodes& nodes);

// Root of the machine, and not only of a user namespace.
bool is_real_root(const Host& host);

}  // namespace gpunode
