#pragma once

#include <vector>

#include "base/unique_fd.h"
#include "slurm/request.h"

// Slurm ends a hook before a minute is up. That is too soon to tell a hung driver from a slow one, or to
// repair a GPU, so a hook starts those in the background.
namespace gpunode {

// These return as soon as the process has started.
[[nodiscard]] Result<void> start_background_look(const SlurmRequest& request, Seconds timeout);
[[nodiscard]] Result<void> start_background_repair(const SlurmRequest& request);

// `health`, `check` and `repair` call this first. It fails, saying why, if the run should leave the node to
// another.
[[nodiscard]] Result<std::vector<UniqueFd>> take_hook_locks(const SlurmRequest& request);

}  // namespace gpunode
