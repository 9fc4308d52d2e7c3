#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/clock.h"

// Remembers a worker that outlived SIGKILL, for as long as it exists, in the StateDirectory under `root`.
// Nothing is written while workers end as they should.
namespace gpunode {

void mark_stuck(const std::string& root, const std::string& key, pid_t worker);
// When the worker was marked, if it still exists. Only marks that root or this user wrote count.
std::optional<Clock::time_point> stuck_since(const std::string& root, const std::string& key);
// False once all its threads have ended, even if it is not reaped yet.
bool is_process_alive(pid_t pid);

}  // namespace gpunode
