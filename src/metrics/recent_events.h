#pragma once

#include <algorithm>
#include <deque>

#include "base/worker.h"

namespace gpunode {

// The times of the events within a sliding window. Its memory is bounded.
class RecentEvents {
 public:
  void add(Clock::time_point when, Clock::duration window) {
    constexpr size_t kMost = 10'000;
    while (!times_.empty() && (times_.size() >= kMost || times_.front() < when - window)) times_.pop_front();
    times_.push_back(when);
  }

  [[nodiscard]] int64_t count_since(Clock::time_point start) const {
    return std::ranges::count_if(times_, [&](Clock::time_point when) { return when >= start; });
  }

 private:
  std::deque<Clock::time_point> times_;
};

}  // namespace gpunode
