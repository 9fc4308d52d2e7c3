#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace gpunode {

void in_parallel(size_t count, const std::function<void(size_t first, size_t last)>& work) {
  constexpr size_t kMinPerThread = 8;
  constexpr size_t kMaxThreads = 4;
  const size_t wanted =
      std::min({count / kMinPerThread, kMaxThreads, size_t{std::thread::hardware_concurrency()}});
  const size_t parts = std::max<size_t>(wanted, 1);
  std::vector<std::jthread> threads;
  for (size_t part = 1; part < parts; ++part) {
    const size_t first = count * part / parts;
    const size_t last = count * (part + 1) / parts;
    try {
      threads.emplace_back(work, first, last);
    } catch (const std::system_error&) {  // a limit on threads or memory
      work(first, last);
    }
  }
  work(0, count / parts);
}

void for_each_in_parallel(size_t count, size_t max_threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < std::min(count, max_threads)) {
    threads.emplace_back([&] {
      for (size_t at = next++; at < count; at = next++) work(at);
    });
  }
}

}  // namespace gpunode
