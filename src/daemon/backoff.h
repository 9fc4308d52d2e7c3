#pragma once

#include <algorithm>

#include "base/clock.h"

namespace gpunode {

// Pauses that double, up to a limit.
class Backoff {
 public:
  Backoff(Clock::duration first, Clock::duration longest) : first_(first), longest_(longest), next_(first) {}

  Clock::duration next() { return std::exchange(next_, std::min(2 * next_, longest_)); }
  void reset() { next_ = first_; }

 private:
  Clock::duration first_, longest_, next_;
};

}  // namespace gpunode
