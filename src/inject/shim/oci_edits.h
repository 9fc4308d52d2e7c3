#pragma once

#include <string>
#include <string_view>

#include "base/tree.h"
#include "host/host.h"

namespace gpunode {

// The text of config.json with each of `edits`, CDI containerEdits, applied. Applying them again changes
// nothing. Devices go into the cgroup's rules too, so that systemd knows them and keeps them at a reload.
[[nodiscard]] Result<std::string> apply_edits(const Host& host, std::string_view config_text,
                                              const Tree& config, const Tree::List& edits);

}  // namespace gpunode
