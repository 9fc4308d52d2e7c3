#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "base/clock.h"

namespace gpunode {

// A call that has not returned after this long is a hang. Without persistence mode, a healthy driver can take
// half a minute to start.
constexpr std::chrono::seconds kSilenceOfAHang{40};
// A call must be silent for this long before that alone drains a node or withdraws a GPU.
constexpr std::chrono::seconds kSilenceToActOn{60};
// The total time for a driver that is slow but keeps answering, as a multiple of the hang timeout.
constexpr int kSilencesInAll = 3;

// How long a command waits for the driver.
struct DriverLimits {
  // A call that takes this long is a hang. The first limit is for starting NVML or CUDA, and the second for a
  // call about one GPU.
  Clock::duration start_silence = kSilenceOfAHang, call_silence = kSilenceOfAHang;
  // The overall deadline. Whatever has neither answered nor hung by then is reported as not checked.
  Clock::time_point end = Clock::now() + kSilencesInAll * start_silence;
  bool waits_until_end = false;  // even for a call that counts as hung
  // Called each second with what a slow driver is doing, and with "" when the wait is over.
  std::function<void(const std::string&)> on_wait;

  // Limits for retrying each of several silent GPUs alone. The hang is already proven, so a shorter timeout
  // is enough to find which GPU has it.
  [[nodiscard]] DriverLimits for_second_attempt() const {
    DriverLimits limits = *this;
    limits.call_silence = std::min<Clock::duration>(call_silence, std::chrono::seconds(5));
    limits.on_wait = nullptr;
    return limits;
  }

  // Limits for --timeout. With less than 40 s, a driver that is still starting is never reported as hung.
  static DriverLimits until(Clock::time_point end) {
    return {.call_silence = std::min<Clock::duration>((end - Clock::now()) / 2, kSilenceOfAHang),
            .end = end,
            .waits_until_end = true};
  }
};

}  // namespace gpunode
