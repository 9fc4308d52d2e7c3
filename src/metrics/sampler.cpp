#include "metrics/sampler.h"

#include <algorithm>

#include "base/worker.h"
#include "driver/driver_job.h"
#include "snapshot/collect.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

constexpr Milliseconds kFirstRestart{1000};
constexpr int kLongestRestartFactor = 32;
constexpr int kMostIntervalsBetweenTries = 8;

Backoff restart_backoff(Milliseconds interval) {
  const Milliseconds first = std::min(interval, kFirstRestart);
  return {first, first * kLongestRestartFactor};
}

Snapshot locate_driver(const MetricsSettings& settings, const SharedNodeState& shared,
                       Clock::time_point deadline) {
  Snapshot snapshot;
  // A section that does not come is unreadable, and why_not_ask_driver() says so.
  call_worker(shared.lifecycle().worker_call(kSystemJob, settings.root, deadline),
              JobRequest{.root = settings.root, .driver_root = settings.driver_root, .only_driver = true},
              snapshot);
  return snapshot;
}

SamplingRequest request_for(const MetricsSettings& settings, const DriverFiles& files) {
  SamplingRequest request{.session = session_for(files),
                          .process_utilization = settings.kubernetes.each_sharer};
  request.session.skip = settings.devices.left_out(kMaxGpus);
  for (const Counter& counter : settings.counters)
    add_once(request.field_names, std::string(counter.field->name));
  return request;
}

void fail_gpu(NodeState& node, unsigned gpu, const Outage& outage) {
  if (gpu < node.gpus.size()) node.gpus[gpu].fail(outage);
}

}  // namespace

Sampler::Sampler(const MetricsSettings& settings, SharedNodeState& shared)
    : settings_(&settings), shared_(&shared), restarts_(restart_backoff(settings.interval)) {}

// The driver is looked for each time, so that a new one is picked up.
std::optional<SessionPlan> Sampler::plan(const DriverLimits& limits) {
  const Snapshot snapshot =
      locate_driver(*settings_, *shared_, std::min(limits.end, Clock::now() + settings_->reading_timeout()));
  const std::string refusal = why_not_ask_driver(snapshot);
  shared_->edit([&](NodeState& node) {
    if (snapshot.system.known()) node.hostname = snapshot.system->hostname;
    node.driver_version = snapshot.module->version;
    if (!refusal.empty()) node.fail({.reason = "unavailable", .detail = refusal});
  });
  if (!refusal.empty()) return std::nullopt;
  return SessionPlan{.request = request_for(*settings_, *snapshot.driver_files), .limits = limits};
}

SessionResult Sampler::read_together(const SessionPlan& plan) {
  SessionResult result = run_session(plan, *settings_, *shared_);
  shared_->edit([&](NodeState& node) {
    if (result.outage) node.fail(*result.outage);
    for (const auto& [gpu, outage] : result.failed) fail_gpu(node, gpu, outage);
    node.note_worker_failure(result.worker_failure);
  });
  for (const auto& [gpu, outage] : result.failed) {
    Suspect suspect{.backoff = {settings_->interval, settings_->interval * kMostIntervalsBetweenTries},
                    .next_try = Clock::now()};
    if (!result.culprit_is_open) suspect.next_try += suspect.backoff.next();
    suspects_.emplace(gpu, std::move(suspect));
  }
  return result;
}

bool Sampler::read_alone(SessionPlan plan, unsigned gpu) {
  plan.request.session.only = {gpu};
  SessionResult result;
  if (!shared_->lifecycle().use_devices([&] { result = run_session(plan, *settings_, *shared_); }))
    return false;
  const std::optional<Outage> outage = result.failed.contains(gpu) ? result.failed.at(gpu) : result.outage;
  shared_->edit([&](NodeState& node) {
    // A second attempt that runs out of time says less than the first.
    const bool says_less = outage && outage->reason == name_of(FaultKind::unfinished) &&
                           gpu < node.gpus.size() && node.gpus[gpu].outage;
    if (outage && !says_less) fail_gpu(node, gpu, *outage);
    node.note_worker_failure(result.worker_failure);
  });
  return !outage;
}

// In the background, so that a GPU that hangs again does not hold up the others' rounds.
void Sampler::try_suspects(const SessionPlan& plan) {
  for (auto& [gpu, suspect] : suspects_) {
    if (!suspect.answered.valid() && suspect.next_try <= Clock::now())
      suspect.answered = std::async(std::launch::async, &Sampler::read_alone, this, plan, gpu);
  }
}

void Sampler::collect_retries() {
  for (auto at = suspects_.begin(); at != suspects_.end();) {
    Suspect& suspect = at->second;
    const bool is_tried =
        suspect.answered.valid() && suspect.answered.wait_for(Milliseconds(0)) == std::future_status::ready;
    if (is_tried && suspect.answered.get()) {
      at = suspects_.erase(at);
      continue;
    }
    if (is_tried) suspect.next_try = Clock::now() + suspect.backoff.next();
    ++at;
  }
}

void Sampler::sample_once(const DriverLimits& limits) {
  std::optional<SessionPlan> once = plan(limits);
  if (!once) return;
  read_together(*once);
  if (limits.on_wait) limits.on_wait("");
  once->limits = limits.for_second_attempt();
  if (Clock::now() < limits.end) try_suspects(*once);
  suspects_.clear();  // waits for them
}

Clock::time_point Sampler::run_round() {
  const Clock::time_point start = Clock::now();
  collect_retries();
  const std::optional<SessionPlan> usual =
      plan({.start_silence = to_duration(settings_->timeout.value_or(kSilenceOfAHang)),
            .call_silence = settings_->reading_timeout(),
            .end = Clock::time_point::max()});
  if (!usual) {
    suspects_.clear();
    return Clock::now() + restarts_.next();
  }
  SessionPlan together = *usual;
  for (const auto& [gpu, suspect] : suspects_) together.request.session.skip.push_back(gpu);
  // A suspect's worker may be stuck for good. The other GPUs then get one more, and never a third.
  if (!suspects_.empty()) together.exclusive_key = kSamplingJob;
  const auto [must_stay_closed, gpu_count] = shared_->read([](const NodeState& node) {
    return std::pair(node.diagnosis->health.needs_devices_closed, node.gpus.size());
  });
  const bool has_work =
      gpu_count == 0 || !together.request.session.chosen(static_cast<unsigned>(gpu_count)).empty();
  const bool holds = settings_->hold_devices && suspects_.empty() && !must_stay_closed && has_work;
  if (holds) together.request.interval_ms = settings_->interval.count();

  const bool any_is_trusted = suspects_.empty() || has_work;
  const SessionResult result = any_is_trusted ? read_together(together) : SessionResult();
  try_suspects(*usual);
  const bool failed = result.outage || !result.worker_failure.empty();
  if (!failed || result.rounds > 1) restarts_.reset();
  return failed || holds ? Clock::now() + restarts_.next() : start + settings_->interval;
}

void Sampler::keep_sampling() {
  Lifecycle& lifecycle = shared_->lifecycle();
  for (bool goes_on = true; goes_on;) {
    Clock::time_point next = Clock::now() + settings_->interval;
    const bool released = !lifecycle.use_devices([&] { next = run_round(); });
    shared_->edit([&](NodeState& node) {
      if (released) node.fail({.reason = "released", .detail = "the devices were released on request"});
      ++node.rounds;
    });
    goes_on = lifecycle.wait_until(next, [&] { return lifecycle.is_released() != released; });
  }
}

}  // namespace gpunode
