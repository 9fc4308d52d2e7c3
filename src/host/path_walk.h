#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/unique_fd.h"

namespace gpunode {

struct WalkedPath {
  UniqueFd file;
  std::string real_path;
};

// What openat2(RESOLVE_IN_ROOT) does, one component at a time.
[[nodiscard]] Result<WalkedPath> walk_in_root(const UniqueFd& root, std::string_view path, int flags);

}  // namespace gpunode
