#pragma once

#include <array>

#include "base/clock.h"

namespace gpunode {

struct Pulse {
  Clock::time_point on, off;
};

// The first pulse that ends after `time`. It follows from the clock alone, which all processes share, so the
// GPUs are in step although their workers never talk. The period changes every two seconds, since a supply
// may fail at one rhythm and not at another.
inline Pulse next_pulse(Clock::time_point time) {
  using std::chrono::milliseconds;
  constexpr std::array<Clock::duration, 3> kPeriods = {milliseconds(100), milliseconds(500),
                                                       milliseconds(2000)};
  const auto period_at = [&](Clock::duration since_boot) {
    return kPeriods.at(static_cast<size_t>(since_boot / kPeriods.back()) % kPeriods.size());
  };
  const Clock::duration period = period_at(time.time_since_epoch());
  const Clock::duration on = (time.time_since_epoch() + period / 2) / period * period;
  return {.on = Clock::time_point(on), .off = Clock::time_point(on + period_at(on) / 2)};
}

}  // namespace gpunode
