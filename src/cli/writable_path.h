#pragma once

#include <string>

#include "base/result.h"

namespace gpunode {

// Tries a path that the user named, and leaves it as it is. Hours of load must not end in a file that cannot
// be written.
[[nodiscard]] Result<void> check_writable(const std::string& path);

}  // namespace gpunode
