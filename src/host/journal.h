#pragma once

#include <string>

#include "base/clock.h"
#include "host/kernel_log.h"
#include "host/system.h"

namespace gpunode {

struct JournalQuestion {
  int64_t oldest = 0;  // Unix time
  Seconds timeout{3};
  // Also the entries, of any priority, that have one of these words. Only the listener learns of them.
  Strings more_words;
  const KernelLogListener* listener = nullptr;
};

// The kernel's own entries, through journalctl. `root` is the path of `host` on
// this machine. ENOENT if the node keeps no journal.
[[nodiscard]] Result<KernelMessages> read_journal(const Host& host, const std::string& root,
                                                  const System& system, const JournalQuestion& question);

}  // namespace gpunode
