#pragma once

#include "repair/repair.h"

// A reset or a reboot destroys a GPU's MIG instances, and the repair brings them back before it tests the
// GPU.
namespace gpunode {

// The GPUs that have been reset or rebooted, and lack their recorded layout.
Strings gpus_awaiting_layout(const Snapshot& snapshot);

// A GPU without a recorded layout is left as it is.
[[nodiscard]] Result<void> restore_mig_layouts(const Host& host, const RepairRequest& request,
                                               const Strings& gpus, bool has_lock);

}  // namespace gpunode
