#pragma once

#include "host/process.h"

namespace gpunode {

// Signals a process through its directory in the node's /proc. Under another root, its PID may belong to
// another process here.
[[nodiscard]] Result<void> signal_process(const Host& host, const Process& process, int signal);
// Sends SIGTERM, and SIGKILL after 5 s. Fails if the process outlives both.
[[nodiscard]] Result<void> end_process(const Host& host, const Process& process);

}  // namespace gpunode
