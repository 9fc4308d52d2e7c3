#include "metrics/sampler.h"

#include <algorithm>

#include "base/stuck_marker.h"
#include "driver/driver_job.h"
#include "snapshot/collect.h"
#include "snapshot/jobs.h"
#include "snapshot/snapshot_file.h"

namespace gpunode {
namespace {

constexpr Milliseconds kFirstRestart{1000};
constexpr int kLongestRestartFactor = 32;
constexpr int kMostIntervalsBetweenTries = 8;

Backoff restart_backoff(Milliseconds interval) {
  const Milliseconds first = std::min(interval, kFirstRestart);
  return {first, first * kLongestRestartFactor};
}

Snapshot locate_driver(const MetricsSettings& settings, const Board& board, Clock::time_point deadline) {
  Snapshot snapshot;
  std::ignore =
      run_job({.name = std::string(kSystemJob),
               .request = encode(JobRequest{
                   .root = settings.root, .driver_root = settings.driver_root, .only_driver = true}),
               .deadline = [&] { return board.at_latest(deadline); },
               .on_message = [&](const Tree& message) { std::ignore = merge_sections(message, snapshot); },
               .exclusive_key = exclusive_key(kSystemJob, settings.root)});
  return snapshot;
}

SamplingRequest request_for(const MetricsSettings& settings, const DriverFiles& files) {
  SamplingRequest request{.root = settings.root,
                          .nvml = files.nvml,
                          .cuda = files.cuda_version == files.nvml_version ? files.cuda : "",
                          .process_utilization = settings.kubernetes.each_sharer,
                          .skip = settings.devices.left_out(kMostSampledGpus)};
  for (const Counter& counter : settings.counters)
    add_once(request.field_names, std::string(counter.field->name));
  return request;
}

void fail_gpu(NodeState& node, unsigned gpu, const Outage& outage) {
  if (gpu < node.gpus.size()) node.gpus[gpu].fail(outage);
}

}  // namespace

Sampler::Sampler(const MetricsSettings& settings, Board& board)
    : settings_(&settings), board_(&board), restarts_(restart_backoff(settings.interval)) {}

// The driver is looked for each time, so that a new one is picked up.
std::optional<SessionPlan> Sampler::plan(Clock::duration limit) {
  const Snapshot snapshot = locate_driver(*settings_, *board_, Clock::now() + limit);
  const std::string refusal = why_not_ask_driver(snapshot);
  board_->edit([&](NodeState& node) {
    if (snapshot.system.known()) node.hostname = snapshot.system->hostname;
    node.driver_version = snapshot.module->version;
    if (!refusal.empty()) node.fail({.reason = "unavailable", .detail = refusal});
  });
  if (!refusal.empty()) return std::nullopt;
  // The key of `doctor`, so that neither piles on the other.
  return SessionPlan{.request = request_for(*settings_, *snapshot.driver_files),
                     .exclusive_key = exclusive_key(kDriverJob, settings_->root),
                     .start_limit = settings_->start_timeout,
                     .limit = limit,
                     .patience = limit};
}

SessionResult Sampler::read_together(const SessionPlan& plan) {
  SessionResult result = run_session(plan, *settings_, *board_);
  board_->edit([&](NodeState& node) {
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
  plan.request.only = {gpu};
  const SessionResult result = run_session(plan, *settings_, *board_);
  const std::optional<Outage> outage = result.failed.contains(gpu) ? result.failed.at(gpu) : result.outage;
  board_->edit([&](NodeState& node) {
    if (outage) fail_gpu(node, gpu, *outage);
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

void Sampler::settle_suspects() {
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

void Sampler::sample_once(Clock::time_point deadline) {
  if (std::optional<SessionPlan> once = plan(deadline - Clock::now())) {
    once->end = deadline;
    once->patience = once->limit / 2;
    read_together(*once);
    if (Clock::now() < deadline) try_suspects(*once);
    suspects_.clear();  // waits for them
  }
}

Clock::time_point Sampler::run_round() {
  const Clock::time_point start = Clock::now();
  settle_suspects();
  const std::optional<SessionPlan> usual = plan(settings_->timeout);
  if (!usual) {
    suspects_.clear();
    return Clock::now() + restarts_.next();
  }
  SessionPlan together = *usual;
  for (const auto& [gpu, suspect] : suspects_) together.request.skip.push_back(gpu);
  // A suspect's worker may be stuck for good. The other GPUs then get one more, and never a third.
  if (!suspects_.empty()) together.exclusive_key = exclusive_key(kSamplingJob, settings_->root);
  const auto [needs_recovery, gpu_count] =
      board_->read([](const NodeState& node) { return std::pair(node.needs_recovery(), node.gpus.size()); });
  const bool has_work = gpu_count == 0 || !together.request.chosen(static_cast<unsigned>(gpu_count)).empty();
  const bool holds = settings_->hold_devices && suspects_.empty() && !needs_recovery && has_work;
  if (holds) together.request.interval_ms = settings_->interval.count();

  const bool any_is_trusted = suspects_.empty() || has_work;
  const SessionResult result = any_is_trusted ? read_together(together) : SessionResult();
  try_suspects(*usual);
  const bool failed = result.outage || !result.worker_failure.empty();
  if (!failed || result.rounds > 1) restarts_.reset();
  return failed || holds ? Clock::now() + restarts_.next() : start + settings_->interval;
}

void Sampler::keep_sampling() {
  for (bool goes_on = true; goes_on;) {
    const bool released = board_->read([](const NodeState& node) { return node.released; });
    const Clock::time_point next = released ? Clock::now() + settings_->interval : run_round();
    board_->edit([&](NodeState& node) {
      if (released) node.fail({.reason = "released", .detail = "the devices were released on request"});
      ++node.rounds;
    });
    goes_on = board_->wait_until(next, [&](const NodeState& node) { return node.released != released; });
  }
}

}  // namespace gpunode
