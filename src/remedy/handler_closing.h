#pragma once

#include "remedy/prepare.h"

namespace gpunode {

// The step of `prepare` that closes the nvidia handler to pods that were given no GPU, or opens it again.
[[nodiscard]] Result<void> set_handler_access(const Host& host, const Snapshot& snapshot,
                                              const PrepareRequest& request, Executor& executor);

}  // namespace gpunode
