#pragma once

#include <string>

#include "base/tree.h"
#include "inject/repairs.h"
#include "inject/shim/request.h"

namespace gpunode {

struct Refusal {
  std::string reason;
  std::string finding;       // the id that `doctor` has for it, if the request is at fault
  bool blames_node = false;  // only a diagnosis can name the cause
};

// The CDI containerEdits that meet a request: from the driver as it is now, or, for a CDI name, from the
// specs on disk.
[[nodiscard]] tl::expected<Tree::List, Refusal> grant(const Host& host, const NodeAccess& node,
                                                      const ShimSettings& settings,
                                                      const GpuRequest& request);

}  // namespace gpunode
