#include <algorithm>
#include <map>
#include <thread>

#include "base/codec.h"
#include "base/format.h"
#include "base/stuck_marker.h"
#include "driver/driver_job.h"

namespace gpunode {
namespace {

// One worker's run, and what it had said by its end.
class Attempt {
 public:
  // With `patience`, the attempt also ends once several GPUs have been silent for that long.
  void run(const DriverRequest& request, Clock::time_point deadline,
           std::optional<Clock::duration> patience) {
    ending_ = run_job({.name = std::string(kDriverJob),
                       .request = encode(request),
                       .deadline =
                           [&] {
                             return patience && unfinished().size() > 1
                                        ? std::min(deadline, last_heard_ + *patience)
                                        : deadline;
                           },
                       .on_message = [&](const Tree& message) { take(message); },
                       .keep_environment = false,
                       .exclusive_key = exclusive_key(kDriverJob, request.root)});
    silence_ = Clock::now() - last_heard_;
  }

  [[nodiscard]] std::vector<unsigned> unfinished() const {
    std::vector<unsigned> indexes;
    for (unsigned index = 0; index < state_.count.value_or(0); ++index) {
      if (!gpus_.contains(index) || !gpus_.at(index).done) indexes.push_back(index);
    }
    return indexes;
  }

  // NVML has locks of its own, so one stuck GPU can hold up the others, and a crash ends them all.
  [[nodiscard]] bool leaves_culprit_open() const {
    return !ending_.lingers && unfinished().size() > (ending_.kind == Ending::Kind::late ? 1U : 0U);
  }

  [[nodiscard]] bool reached(unsigned index) const { return gpus_.contains(index); }

  [[nodiscard]] Gpu gpu(unsigned index) const {
    const Progress progress = reached(index) ? gpus_.at(index) : Progress{.call = call_};
    Gpu gpu = progress.data;
    gpu.index = index;
    if (!progress.done) gpu.fault = fault_in(progress.call);
    return gpu;
  }

  [[nodiscard]] DriverState state(Clock::duration allowed) const {
    DriverState state = state_;
    if (ending_.kind == Ending::Kind::not_started ||
        (ending_.kind != Ending::Kind::blocked_by_earlier && call_.empty())) {
      state.not_asked = ending_.detail.empty() ? "no time was left to ask the driver"
                                               : "the worker failed: " + ending_.detail;
    } else if (ending_.kind != Ending::Kind::finished && !state.count && !state.fault) {
      state.not_asked.clear();
      state.fault = fault_in(call_);
    } else if (ending_.kind == Ending::Kind::late && call_ == "cuInit" && silence_ < allowed / 2) {
      state.cuda_status =
          Fact<unsigned>::unreadable("cuInit had too little time left; a larger --timeout gives it more");
    } else if (ending_.kind != Ending::Kind::finished && call_ == "cuInit") {
      state.cuda_fault = fault_in(call_);
    }
    for (unsigned index = 0; index < state.count.value_or(0); ++index) state.gpus.push_back(gpu(index));
    return state;
  }

 private:
  struct Progress {
    Gpu data;
    std::string call;
    bool done = false;
  };

  void take(const Tree& message) {
    last_heard_ = Clock::now();
    if (const auto index = message["gpu"].integer()) {
      Progress& progress = gpus_[static_cast<unsigned>(*index)];
      if (message["call"].is_text()) progress.call = message["call"].text();
      if (!message["data"].is_map()) return;
      progress.data = {};
      progress.done = decode(message["data"], progress.data) && message["done"].boolean() == true;
    } else if (message["call"].is_text()) {
      call_ = message["call"].text();
    } else {
      std::ignore = decode(message["state"], state_);
    }
  }

  [[nodiscard]] DriverFault fault_in(const std::string& call) const {
    if (ending_.kind == Ending::Kind::crashed)
      return {.kind = FaultKind::crashed, .call = call, .detail = ending_.detail};
    if (ending_.kind == Ending::Kind::blocked_by_earlier) {
      return {.kind = FaultKind::hung,
              .call = "an earlier gpunode run's call",
              .detail = "so far; that worker cannot be killed, and no other was started"};
    }

    return {
        .kind = FaultKind::hung,
        .call = call,
        .detail = ending_.lingers ? "by its deadline, and its caller cannot be killed" : "by its deadline"};
  }

  DriverState state_;
  std::map<unsigned, Progress> gpus_;
  std::string call_;
  Clock::time_point last_heard_ = Clock::now();
  Clock::duration silence_{};
  Ending ending_;
};

void ask_one_by_one(DriverRequest request, const std::vector<unsigned>& indexes, Clock::time_point deadline,
                    DriverState& state) {
  request.start_cuda = false;
  std::vector<std::jthread> threads;
  for (const unsigned index : indexes) {
    request.only_gpu = index;
    threads.emplace_back([request, index, deadline, &state] {
      Attempt attempt;
      attempt.run(request, deadline, std::nullopt);
      if (attempt.reached(index)) state.gpus.at(index) = attempt.gpu(index);
    });
  }
}

}  // namespace

DriverState query_driver(const DriverRequest& request, Clock::time_point deadline) {
  const Clock::duration allowed = deadline - Clock::now();
  Attempt together;
  together.run(request, deadline, allowed / 2);
  DriverState state = together.state(allowed);
  if (together.leaves_culprit_open() && Clock::now() < deadline)
    ask_one_by_one(request, together.unfinished(), deadline, state);
  return state;
}

}  // namespace gpunode
