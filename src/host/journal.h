#pragma once

#include <string>

#include "host/kernel_log.h"
#include "host/system.h"

namespace gpunode {

// The kernel's own entries since the Unix time `oldest`, through journalctl. `root` is the path of `host` on
// this machine. ENOENT if the node keeps no journal.
[[nodiscard]] Result<KernelMessages> read_journal(const Host& host, const std::string& root,
                                                  const System& system, int64_t oldest);

}  // namespace gpunode
