#pragma once

#include <cstddef>
#include <functional>

namespace gpunode {

// Calls `work(first, last)` for consecutive parts of 0 to `count`, on a few threads if there is enough to do.
void in_parallel(size_t count, const std::function<void(size_t first, size_t last)>& work);

}  // namespace gpunode
