#pragma once

#include "configure/plan.h"

namespace gpunode {

// The engine that the request means. Its config_path is the file that the daemon reads, even if the request
// names a template of that file; for CRI-O it is the drop-in directory.
[[nodiscard]] Result<Engine> find_target(const Host& host, const ConfigureRequest& request);
// Sets the plan's binary, and the link that makes it if there has to be one.
void choose_binary(const Host& host, const ConfigureRequest& request, Plan& plan);

}  // namespace gpunode
