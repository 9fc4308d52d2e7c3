#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "base/clock.h"

namespace gpunode {

// Without persistence mode, a healthy driver can take half a minute to start.
constexpr std::chrono::seconds kSilenceOfAHang{40};
// Silence alone drains no node and withdraws no GPU before this.
constexpr std::chrono::seconds kSilenceToActOn{60};
// A driver that keeps answering gets this many times the silence of a hang.
constexpr int kSilencesInAll = 3;

// How long a command waits for the driver.
struct DriverLimits {
  // A silence this long is a hang: while NVML or CUDA starts, and in a call about one GPU.
  Clock::duration start_silence = kSilenceOfAHang, call_silence = kSilenceOfAHang;
  // What has neither answered nor hung by then is left unchecked.
  Clock::time_point end = Clock::now() + kSilencesInAll * start_silence;
  bool waits_until_end = false;  // even for a call that counts as hung
  // Told each second what a slow driver is doing, and "" when the wait is over.
  std::function<void(const std::string&)> on_wait;

  // For asking each of several silent GPUs by itself. The hang is proven, so less silence shows which has it.
  [[nodiscard]] DriverLimits for_second_attempt() const {
    DriverLimits limits = *this;
    limits.call_silence = std::min<Clock::duration>(call_silence, std::chrono::seconds(5));
    limits.on_wait = nullptr;
    return limits;
  }

  // For a --timeout. Less than 40 s cannot show that the driver's start hangs.
  static DriverLimits until(Clock::time_point end) {
    return {.call_silence = std::min<Clock::duration>((end - Clock::now()) / 2, kSilenceOfAHang),
            .end = end,
            .waits_until_end = true};
  }
};

}  // namespace gpunode
