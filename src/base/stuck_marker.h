#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/clock.h"

// Remembers a worker that outlived SIGKILL, for as long as it exists, in the StateDirectory under `root`.
// Nothing is written while workers end as they should.
namespace gpunode {

void mark_stuck(const std::string& root, const std::string& key, pid_t worker);
// When the worker was marked, if it still exists. Only a mark of root or of this user counts.
std::optional<Clock::time_point> stuck_since(const std::string& root, const std::string& key);

}  // namespace gpunode
