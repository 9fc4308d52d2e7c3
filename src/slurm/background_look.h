#pragma once

#include "base/unique_fd.h"
#include "slurm/hook.h"

// Slurm ends a hook before a minute is up, which is too soon to tell a hung driver from a slow one. A hook
// that runs out of time therefore starts `slurm health` in the background, with a longer timeout.
namespace gpunode {

// Returns as soon as the process has started.
[[nodiscard]] Result<void> start_background_look(const SlurmRequest& request, Seconds timeout);
// The background run calls this first. It returns a lock, and fails if another background run holds it.
[[nodiscard]] Result<UniqueFd> become_background_look(const std::string& root);

}  // namespace gpunode
