#include "driver/driver_watch.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// However short the timeout, a call is not hung until it has taken this many times as long as the slowest
// call that returned.
constexpr int kTimesTheSlowestAnswer = 4;
// The timeout for nvmlShutdown. It is short because all results have arrived by then, and the worker's exit
// releases the same resources.
constexpr std::chrono::seconds kShutdownTimeout{2};
constexpr std::chrono::seconds kProgressPeriod{1};

}  // namespace

DriverWatch::DriverWatch(SessionRequest request, DriverLimits limits, Now now)
    : request_(std::move(request)),
      limits_(std::move(limits)),
      now_(std::move(now)),
      start_(now_()),
      driver_{.since = start_} {}

void DriverWatch::advance(Caller& caller, const std::string& call) {
  const Clock::time_point now = now_();
  // How long the driver took to start says nothing about its other calls.
  const bool was_starting =
      caller.call == "dlopen" || caller.call == "nvmlInit_v2" || caller.call == "cuInit";
  if (!caller.call.empty() && !was_starting) slowest_answer_ = std::max(slowest_answer_, now - caller.since);
  caller.call = call;
  caller.since = now;
}

void DriverWatch::take(const DriverEvent& event) {
  if (!event.gpu) {
    advance(driver_, event.call);
    if (!event.state) return;
    state_ = *event.state;
    for (const unsigned gpu : request_.chosen(state_.count.value_or(0)))
      callers_.try_emplace(gpu, Caller{.since = driver_.since});
    return;
  }
  Caller& caller = callers_[*event.gpu];
  advance(caller, event.call);
  if (event.data) gpus_[*event.gpu] = *event.data;
  caller.done = event.done && !event.again_ms;
  repeats_ = repeats_ || event.again_ms;
  caller.since += std::chrono::milliseconds(event.again_ms.value_or(0));
  if (driver_.call.empty()) driver_.since = now_();
}

Clock::duration DriverWatch::hang_timeout(const Caller& caller) const {
  return std::max(&caller == &driver_ ? limits_.start_silence : limits_.call_silence,
                  kTimesTheSlowestAnswer * slowest_answer_);
}

std::vector<unsigned> DriverWatch::pending_gpus() const {
  std::vector<unsigned> gpus;
  for (const auto& [gpu, caller] : callers_) {
    if (!caller.done && caller.since <= now_()) gpus.push_back(gpu);
  }
  return gpus;
}

Clock::time_point DriverWatch::time_to_give_up() const {
  if (driver_.call == "nvmlShutdown") return driver_.since + kShutdownTimeout;
  // If several GPUs are silent, stop early, to leave time for retrying each one alone.
  if (limits_.waits_until_end && pending_gpus().size() < 2) return limits_.end;
  std::vector<Clock::time_point> hangs;
  for (const auto& [gpu, caller] : callers_) {
    if (!caller.done) hangs.push_back(caller.since + hang_timeout(caller));
  }
  if (hangs.empty()) return driver_.since + hang_timeout(driver_);
  // When one GPU hangs, wait for the others to finish, unless the worker samples for ever.
  return repeats_ ? std::ranges::min(hangs) : std::ranges::max(hangs);
}

Clock::time_point DriverWatch::deadline() const {
  const Clock::time_point end = std::min(limits_.end, time_to_give_up());
  if (!limits_.on_wait) return end;
  const Clock::duration waited = now_() - start_;
  if (waited >= kProgressPeriod) {
    const std::vector<unsigned> gpus = pending_gpus();
    const std::string doing =
        gpus.empty() ? driver_.call : fmt::format("GPU {}, {}", gpus.front(), callers_.at(gpus.front()).call);
    limits_.on_wait(fmt::format("waiting for the driver, {} s: {}", whole_seconds(waited), doing));
  }
  return std::min(end, now_() + kProgressPeriod);
}

DriverFault DriverWatch::fault_of(const Caller& caller, const Ending& ending) const {
  const std::string call = caller.call.empty() ? "the first call" : caller.call;
  if (ending.kind == Ending::Kind::crashed)
    return {.kind = FaultKind::crashed, .call = call, .detail = ending.detail};
  const Clock::duration silence = now_() - caller.since;
  DriverFault fault{.kind = FaultKind::unfinished, .call = call, .silent_seconds = whole_seconds(silence)};
  if (ending.kind != Ending::Kind::late) {
    fault.detail = fmt::format("{} during {}", describe(ending), call);
  } else if (silence >= hang_timeout(caller)) {
    fault.kind = FaultKind::hung;
    fault.detail =
        silence >= kSilenceOfAHang ? fmt::format("in {} s", fault.silent_seconds) : "by its deadline";
  } else {
    fault.detail = fmt::format(
        "{} has not returned in the time allowed, which is too short to tell a slow driver from a hung one",
        call);
  }
  return fault;
}

bool DriverWatch::leaves_culprit_open(const Ending& ending) const {
  return (ending.kind == Ending::Kind::crashed && !pending_gpus().empty()) ||
         (ending.kind == Ending::Kind::late && pending_gpus().size() > 1);
}

DriverState DriverWatch::conclude(const Ending& ending) const {
  DriverState state = state_;
  const bool was_cut_short = !ending.is_finished() && ending.kind != Ending::Kind::dismissed;
  const std::vector<unsigned> unfinished = was_cut_short ? pending_gpus() : std::vector<unsigned>();
  for (unsigned index = 0; index < state.count.value_or(0); ++index) {
    Gpu& gpu = state.gpus.emplace_back(gpus_.contains(index) ? gpus_.at(index) : Gpu{.index = index});
    if (!callers_.contains(index)) gpu.fault = DriverFault{.kind = FaultKind::left_out};
    if (std::ranges::count(unfinished, index) > 0) gpu.fault = fault_of(callers_.at(index), ending);
  }
  if (!was_cut_short || state.fault) return state;
  if (ending.kind == Ending::Kind::blocked) {
    state.not_asked.clear();
    state.fault = DriverFault{.kind = FaultKind::hung,
                              .call = "an earlier gpunode run's call",
                              .detail = "so far; that worker cannot be killed, and no other was started",
                              .unkillable = true};
  } else if (driver_.call == "cuInit") {
    state.cuda_fault = fault_of(driver_, ending);
  } else if (!state.count && driver_.call.empty()) {
    state.not_asked = describe(ending);
  } else if (!state.count) {
    state.not_asked.clear();
    state.fault = fault_of(driver_, ending);
  }
  return state;
}

}  // namespace gpunode
