#pragma once

#include "base/tree.h"
#include "inject/shim/refusal.h"
#include "inject/shim/request.h"

namespace gpunode {

// The CDI containerEdits that meet a request on this node. They come from the running driver, or from the
// specs on disk for a CDI name.
[[nodiscard]] tl::expected<Tree::List, Refusal> grant(const Host& host, const ShimSettings& settings,
                                                      const GpuRequest& request);

}  // namespace gpunode
