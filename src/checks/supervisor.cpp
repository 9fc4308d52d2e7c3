#include "checks/supervisor.h"

#include <algorithm>

#include "base/format.h"
#include "base/interruption.h"
#include "driver/driver_limits.h"

namespace gpunode {
namespace {

using std::chrono::seconds;

// Starting the driver without persistence, compiling PTX and connecting NCCL can each take many seconds.
constexpr seconds kPatienceWithDriver = kSilenceToActOn;
// No test queues more than a fraction of a second of work. A short timeout brings this down to the least.
constexpr seconds kMostPatienceWithGpu{10};
constexpr seconds kLeastPatienceWithGpu{1};
constexpr double kSlowestLinkBytesPerSecond = 2e8;

// The call that a worker has announced last.
struct PendingCall {
  std::string name = "the worker's start";
  std::optional<unsigned> gpu;
  Clock::time_point began = Clock::now();
  Clock::duration patience = kPatienceWithDriver;

  [[nodiscard]] std::string label(const Step& step) const {
    return gpu && step.gpus.size() > 1 ? fmt::format("{} on GPU {}", name, *gpu) : name;
  }
};

Outcome outcome_of_ending(const Ending& ending, const Step& step, const PendingCall& call,
                          bool call_is_overdue) {
  const auto failed = [](std::string reason) {
    return Outcome{.status = CheckStatus::failed, .reason = std::move(reason)};
  };
  const auto unknown = [](std::string reason) {
    return Outcome{.status = CheckStatus::unknown, .reason = std::move(reason)};
  };
  const std::string label = call.label(step);
  if (ending.kind == Ending::Kind::dismissed) return unknown("it was interrupted");
  if (ending.kind == Ending::Kind::blocked)
    return failed("hung: an earlier test of it is still stuck in the driver, and cannot be killed");
  if (ending.kind != Ending::Kind::late) {
    const std::string reason = fmt::format("{} in {}", describe(ending), label);
    // NCCL is not part of the driver.
    return ending.kind == Ending::Kind::crashed && !contains(call.name, "nccl") ? failed(reason)
                                                                                : unknown(reason);
  }
  if (!call_is_overdue) return unknown(fmt::format("the timeout ran out in {}", label));
  // The driver may be compiling all of NCCL's PTX, which can take minutes.
  if (call.name == "ncclCommInitAll")
    return unknown("ncclCommInitAll did not return; this libnccl may have no code for this GPU");
  return failed(fmt::format("hung: {} did not return in {} s", label, whole_seconds(call.patience)));
}

}  // namespace

Supervisor::Supervisor(WorkOrder order, Clock::time_point deadline,
                       std::function<void(const Step&, size_t)> on_step)
    : order_(std::move(order)),
      deadline_(deadline),
      patience_with_gpu_(std::clamp<Clock::duration>((deadline - Clock::now()) / 3, kLeastPatienceWithGpu,
                                                     kMostPatienceWithGpu)),
      on_step_(std::move(on_step)) {}

void Supervisor::run(std::vector<Step> steps) {
  for (drop_hopeless(steps); !steps.empty(); drop_hopeless(steps)) steps = run_in_one_worker(steps);
}

void Supervisor::drop_hopeless(std::vector<Step>& steps) {
  const std::scoped_lock lock(guard_);
  std::erase_if(steps, [&](const Step& step) {
    std::string reason = Clock::now() >= deadline_ ? "no time was left" : "";
    for (const TestedGpu& gpu : step.gpus) {
      if (const auto lost = lost_.find(gpu.uuid); lost != lost_.end()) reason = lost->second;
    }
    if (is_interrupted(interruption_)) reason = "the check was interrupted";
    if (!reason.empty())
      results_.push_back({step, {.status = CheckStatus::unknown, .reason = "not run: " + reason}});
    return !reason.empty();
  });
}

std::vector<Step> Supervisor::run_in_one_worker(const std::vector<Step>& steps) {
  WorkOrder order = order_;
  order.steps = steps;
  auto current = steps.begin();
  bool gave_up = false;
  PendingCall call;
  Timeline timeline;
  const auto take = [&](const CheckReply& reply) {
    if (reply.driver && !reply.driver->call.empty())
      call = {.name = reply.driver->call, .gpu = reply.driver->gpu};
    if (reply.link_bytes)
      call.patience =
          patience_with_gpu_ +
          to_duration(Seconds(static_cast<double>(*reply.link_bytes) / kSlowestLinkBytesPerSecond));
    if (current == steps.end()) return;
    if (reply.sample) {
      timeline.add(*reply.sample);
      const std::scoped_lock lock(guard_);
      if (on_sample_) on_sample_(*current, *reply.sample);
    }
    if (!reply.outcome) return;
    gave_up = reply.gave_up;
    record({*current++, *reply.outcome, std::exchange(timeline, {})}, gave_up);
    if (!gave_up && current != steps.end()) begin(*current);
  };
  begin(*current);
  CheckReply reply;
  const Ending ending =
      call_worker({.job = kCheckJob,
                   .root = order.root,
                   .deadline = [&] { return std::min(deadline_, call.began + call.patience); },
                   .keep_environment = false,
                   .exclusive_key = fmt::format("{}-{}", kCheckJob, current->gpus.front().address),
                   .is_dismissed = [&] { return is_interrupted(interruption_); },
                   .wakeup_fd = interruption_ != nullptr ? interruption_->fd() : -1},
                  order, reply, [&] { take(std::exchange(reply, {})); });
  if (!gave_up && current != steps.end()) {
    record({*current, outcome_of_ending(ending, *current, call, call.began + call.patience <= deadline_),
            timeline},
           true);
    ++current;
  }
  return {current, steps.end()};
}

void Supervisor::begin(const Step& step) {
  const std::scoped_lock lock(guard_);
  on_step_(step, results_.size());
}

void Supervisor::record(StepResult result, bool ended_worker) {
  const std::scoped_lock lock(guard_);
  const Step& step = results_.emplace_back(std::move(result)).step;
  if (!ended_worker) return;
  for (const TestedGpu& gpu : step.gpus)
    lost_.emplace(gpu.uuid, fmt::format("the {} test of GPU {} broke off", step.test, gpu.index));
}

}  // namespace gpunode
