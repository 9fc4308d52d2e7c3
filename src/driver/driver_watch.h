#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/worker.h"
#include "driver/driver_events.h"
#include "driver/driver_limits.h"

namespace gpunode {

// The exclusive key of all workers that call NVML, so that none starts while another is stuck.
constexpr std::string_view kDriverKey = "driver";

// Follows the calls of a worker's NvmlSession. Only this class decides whether a driver is slow or hung.
class DriverWatch {
 public:
  using Now = std::function<Clock::time_point()>;

  DriverWatch(SessionRequest request, DriverLimits limits, Now now = Clock::now);

  void take(const DriverEvent& event);
  // When to stop waiting if no further event arrives.
  [[nodiscard]] Clock::time_point deadline() const;
  // Everything that the worker reported, with a fault for each part that did not finish.
  [[nodiscard]] DriverState conclude(const Ending& ending) const;

  // The GPUs that have not finished answering.
  [[nodiscard]] std::vector<unsigned> pending_gpus() const;
  // True if it is not known which GPU is at fault. NVML has internal locks, so one stuck GPU can block the
  // others, and a crash ends the threads of all GPUs.
  [[nodiscard]] bool leaves_culprit_open(const Ending& ending) const;

 private:
  // One thread of the worker.
  struct Caller {
    std::string call;         // "" between calls
    Clock::time_point since;  // when the call began, or when the next one is due
    bool done = false;
  };

  void advance(Caller& caller, const std::string& call);
  [[nodiscard]] Clock::duration hang_timeout(const Caller& caller) const;
  [[nodiscard]] DriverFault fault_of(const Caller& caller, const Ending& ending) const;
  [[nodiscard]] Clock::time_point time_to_give_up() const;

  SessionRequest request_;
  DriverLimits limits_;
  Now now_;
  Clock::time_point start_;
  Caller driver_;
  std::map<unsigned, Caller> callers_;  // by GPU
  Clock::duration slowest_answer_{};
  bool repeats_ = false;  // the worker reads the GPUs over and over
  DriverState state_;
  std::map<unsigned, Gpu> gpus_;
};

}  // namespace gpunode
