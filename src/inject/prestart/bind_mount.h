#pragma once

#include <string>

#include "host/host.h"

namespace gpunode {

struct BindMount {
  std::string source;       // on the node
  std::string destination;  // in the container
  unsigned long flags = 0;  // MS_RDONLY and the like
};

// The caller is in the container's mount namespace. No link of the image can redirect the mount out of its
// root. A missing mount point is made in `writable`, which is the image or another view of it.
[[nodiscard]] Result<void> bind_into(const Host& image, const Host& writable, const BindMount& mount);

// The image without the mounts within it, so that no write can reach a directory that was mounted from the
// node.
[[nodiscard]] Result<Host> open_without_mounts(const Host& image, const std::string& path);

}  // namespace gpunode
