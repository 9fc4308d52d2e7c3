#pragma once

#include <cstddef>
#include <functional>

namespace gpunode {

// Calls `work(first, last)` for consecutive parts of 0 to `count`, on a few threads if there is enough to do.
void in_parallel(size_t count, const std::function<void(size_t first, size_t last)>& work);
// Calls `work` for each of 0 to `count`, on up to `max_threads` threads. For work that mostly waits.
void for_each_in_parallel(size_t count, size_t max_threads, const std::function<void(size_t)>& work);

}  // namespace gpunode
