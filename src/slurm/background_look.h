#pragma once

#include "base/unique_fd.h"
#include "slurm/hook.h"

// Slurm ends a hook before a minute is up, which is too soon to tell a hung driver from a slow one. A hook
// that runs out of time therefore leaves a `slurm health` behind that has enough.
namespace gpunode {

// Does not wait for it.
[[nodiscard]] Result<void> start_background_look(const SlurmRequest& request, Seconds timeout);
// For that run to call first. It fails while another holds the lock that it returns.
[[nodiscard]] Result<UniqueFd> become_background_look(const std::string& root);

}  // namespace gpunode
