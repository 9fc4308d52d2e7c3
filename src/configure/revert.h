#pragma once

#include "configure/diff.h"
#include "configure/settings.h"

namespace gpunode {

// The file's text with the edit `made` undone. If it has not changed since, that is its old bytes. Otherwise
// only the keys that `made` set go back, and every later edit stays; where that cannot be done, it fails.
[[nodiscard]] Result<std::optional<std::string>> revert(const FileEdit& made,
                                                        const std::optional<std::string>& current,
                                                        Syntax syntax);

}  // namespace gpunode
