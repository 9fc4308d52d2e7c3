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
// root.
[[nodiscard]] Result<void> bind_into(const Host& image, const BindMount& mount);

}  // namespace gpunode
