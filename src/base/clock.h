#pragma once

#include <chrono>
#include <functional>

namespace gpunode {

// It counts from the boot, so its times mean the same in every process.
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
// Asked again whenever it may have changed.
using Deadline = std::function<Clock::time_point()>;

inline Clock::duration to_duration(Seconds time) { return std::chrono::duration_cast<Clock::duration>(time); }
inline int64_t whole_seconds(Clock::duration time) {
  return std::chrono::round<std::chrono::seconds>(time).count();
}

}  // namespace gpunode
