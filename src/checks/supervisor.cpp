#include "checks/supervisor.h"

#include <algorithm>
#include <csignal>

#include "base/codec.h"
#include "base/format.h"
#include "base/stuck_marker.h"

namespace gpunode {
namespace {

using std::chrono::seconds;

// Starting the driver without persistence, compiling PTX and connecting NCCL can each take many seconds.
constexpr seconds kPatienceWithDriver{45};
// No test queues more than a fraction of a second of work. A short timeout brings this down to the least.
constexpr seconds kMostPatienceWithGpu{10};
constexpr seconds kLeastPatienceWithGpu{1};
constexpr double kSlowestLinkBytesPerSecond = 2e8;

// The call that a worker has announced last.
struct PendingCall {
  std::string name = "the worker's start";
  std::optional<int64_t> gpu;
  Clock::time_point began = Clock::now();
  Clock::duration patience = kPatienceWithDriver;

  [[nodiscard]] std::string label(const Step& step) const {
    return gpu && step.gpus.size() > 1 ? fmt::format("{} on GPU {}", name, *gpu) : name;
  }
};

PendingCall pending_call(const Tree& message, Clock::duration patience_with_gpu) {
  PendingCall call{.name = message["call"].text(), .gpu = message["gpu"].integer()};
  if (const std::optional<double> bytes = message["link_bytes"].number()) {
    const std::chrono::duration<double> transfer(*bytes / kSlowestLinkBytesPerSecond);
    call.patience = patience_with_gpu + std::chrono::duration_cast<Clock::duration>(transfer);
  }
  return call;
}

Outcome outcome_of_ending(const Ending& ending, const Step& step, const PendingCall& call,
                          bool call_is_overdue) {
  const auto failed = [](std::string reason) {
    return Outcome{.status = CheckStatus::failed, .reason = std::move(reason)};
  };
  const auto unknown = [](std::string reason) {
    return Outcome{.status = CheckStatus::unknown, .reason = std::move(reason)};
  };
  const std::string label = call.label(step);
  if (ending.kind == Ending::Kind::blocked_by_earlier)
    return failed("hung: an earlier test of it is still stuck in the driver, and cannot be killed");
  if (ending.kind == Ending::Kind::not_started) return unknown(ending.detail);
  if (ending.kind != Ending::Kind::late) {
    const std::string reason = fmt::format("the worker ended in {}, by {}", label, ending.detail);
    // A kill comes from outside, such as for lack of memory, and NCCL is not part of the driver.
    const bool is_crash = ending.signal != 0 && ending.signal != SIGKILL && ending.signal != SIGTERM &&
                          !contains(call.name, "nccl");
    return is_crash ? failed(reason) : unknown(reason);
  }
  if (!call_is_overdue) return unknown(fmt::format("the timeout ran out in {}", label));
  // The driver may be compiling all of NCCL's PTX, which can take minutes.
  if (call.name == "ncclCommInitAll" && !ending.lingers)
    return unknown("ncclCommInitAll did not return; this libnccl may have no code for this GPU");
  return failed(fmt::format("hung: {} did not return in {} s{}", label,
                            std::chrono::round<seconds>(call.patience).count(),
                            ending.lingers ? ", and its caller cannot be killed" : ""));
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
  const auto take = [&](const Tree& message) {
    if (message["call"].is_text()) call = pending_call(message, patience_with_gpu_);
    if (!message["outcome"].is_map() || current == steps.end()) return;
    gave_up = message["gave_up"].boolean() == true;
    record(*current++, outcome_from_tree(message["outcome"]), gave_up);
    if (!gave_up && current != steps.end()) begin(*current);
  };
  begin(*current);
  const Ending ending =
      run_job({.name = std::string(kCheckJob),
               .request = encode(order),
               .deadline = [&] { return std::min(deadline_, call.began + call.patience); },
               .on_message = take,
               .keep_environment = false,
               .exclusive_key = exclusive_key(fmt::format("{}-{}", kCheckJob, current->gpus.front().address),
                                              order.root)});
  if (!gave_up && current != steps.end()) {
    record(*current, outcome_of_ending(ending, *current, call, call.began + call.patience <= deadline_),
           true);
    ++current;
  }
  return {current, steps.end()};
}

void Supervisor::begin(const Step& step) {
  const std::scoped_lock lock(guard_);
  on_step_(step, results_.size());
}

void Supervisor::record(const Step& step, const Outcome& outcome, bool ended_worker) {
  const std::scoped_lock lock(guard_);
  results_.push_back({step, outcome});
  if (!ended_worker) return;
  for (const TestedGpu& gpu : step.gpus)
    lost_.emplace(gpu.uuid, fmt::format("the {} test of GPU {} broke off", step.test, gpu.index));
}

}  // namespace gpunode
