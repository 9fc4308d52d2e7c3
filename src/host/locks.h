#pragma once

#include <string>

#include "base/clock.h"
#include "host/host.h"

// Locks by which runs of gpunode take turns. Each lasts until its descriptor is closed.
namespace gpunode {

// A lock file in the node's StateDirectory.
[[nodiscard]] Result<UniqueFd> open_state_lock(const Host& host, const std::string& name);
// False if another process still holds it at the deadline.
[[nodiscard]] bool lock_until(const UniqueFd& file, Clock::time_point deadline);

}  // namespace gpunode
