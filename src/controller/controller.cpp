#include "controller/controller.h"

#include <algorithm>
#include <ctime>

#include "base/format.h"
#include "base/log.h"
#include "controller/drain.h"
#include "kube/events.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kShortestRound{50}, kLongestRound{1000};
constexpr std::chrono::seconds kLongestPauseAfterFailure{15}, kLongestDrainPause{8};
constexpr std::chrono::seconds kClosedBreakerPeriod{15}, kTimeForEvent{10};
// So that repairs do not wait behind a cluster full of silent agents.
constexpr size_t kMostConditionsInARound = 20;
constexpr size_t kMostLoggedProblems = 20;

}  // namespace

Controller::Controller(ControllerSettings settings, Lifecycle& lifecycle)
    : settings_(std::move(settings)),
      lifecycle_(&lifecycle),
      api_(settings_.kubeconfig, lifecycle),
      lease_(settings_.lease, api_),
      cache_({.kubeconfig = settings_.kubeconfig, .selector = settings_.selector}, lifecycle),
      status_(lifecycle) {
  threads_.emplace_back([this] { cache_.keep_following(); });
  threads_.emplace_back([this] { keep_working(); });
}

HttpResponse Controller::answer(std::string_view path) const {
  if (path == "/healthz") return {.tail = "OK"};
  if (path == "/readyz")
    return look().is_current ? HttpResponse{.tail = "OK"}
                             : HttpResponse{.status = 503, .tail = "The nodes have not been listed.\n"};
  if (path != "/metrics")
    return {.status = path == "/" ? 200 : 404, .tail = "gpunode serves /metrics, /healthz and /readyz.\n"};
  return {.tail = controller_series(look(), settings_.rules,
                                    status_.read([](const ControllerStatus& status) { return status; }))};
}

void Controller::keep_working() {
  Backoff retries(kLongestRound, kLongestPauseAfterFailure);
  while (cache_.wait_until(Clock::now() + kLongestRound)) {
    const CachedView view = look();
    if (!view.is_current) continue;
    has_failed_ = false;
    if (const Result<void> done = has_work(view) ? work() : rest(); !done) note_failure(done.error().message);
    status_.edit([&](ControllerStatus& status) {
      status.lease_held_until = lease_.held_until();
      status.is_breaker_open = !lease_.breaker().reason.empty();
    });
    if (!has_failed_) retries.reset();
    flush_log();
    lifecycle_->sleep_for(has_failed_ ? retries.next() : kShortestRound);
  }
}

// A fault stays on show, with its old heartbeat. After an outage of the API server, agents get time to call.
std::vector<const WatchedNode*> Controller::stale_conditions(const CachedView& view) const {
  std::vector<const WatchedNode*> nodes;
  if (Clock::now() - view.listed < std::chrono::seconds(settings_.rules.agent_timeout / 5)) return nodes;
  for (const WatchedNode& node : view.silent) {
    if (node.claims_no_problem && nodes.size() < kMostConditionsInARound) nodes.push_back(&node);
  }
  return nodes;
}

bool Controller::has_work(const CachedView& view) const {
  const Breaker breaker = lease_.breaker();
  const bool is_open = !breaker.reason.empty();
  bool is_needed =
      !stale_conditions(view).empty() ||
      (!is_open &&
       (!breaker.closed_at || !why_open_breaker(view.cluster, settings_.rules, *breaker.closed_at).empty()));
  run_round(view.cluster, settings_.rules, is_open,
            {.drain =
                 [&](const WatchedNode& /*node*/, const DrainOrder& /*order*/) {
                   is_needed = true;
                   return std::nullopt;
                 },
             .store = [&](const WatchedNode& /*node*/, const RepairState& /*state*/) { is_needed = true; }});
  return is_needed;
}

// It gives the Lease up. That is read now and then, since a person or another controller may have changed the
// breaker.
Result<void> Controller::rest() {
  paces_.clear();
  if (Clock::now() < next_lease_read_) return {};
  Result<void> read = lease_.read().and_then([&] { return lease_.release(); });
  if (read) logged_.clear();
  next_lease_read_ =
      Clock::now() + (read && lease_.breaker().reason.empty() ? kClosedBreakerPeriod : kLongestRound);
  return read;
}

Result<void> Controller::work() {
  next_lease_read_ = {};
  const Result<bool> is_held = lease_.hold();
  if (!is_held) return fail(is_held.error());
  if (!*is_held) {
    lifecycle_->sleep_for(kLongestRound);
    return {};
  }
  if (const std::pair epoch(lease_.term(), look().listed); caught_up_ != epoch) {
    if (Result<void> read = cache_.catch_up(); !read) return read;
    caught_up_ = epoch;
  }
  const CachedView view = look();
  if (!view.is_current || caught_up_ != std::pair(lease_.term(), view.listed)) return {};
  if (Result<void> updated = update_breaker(view.cluster); !updated) return updated;
  run_round(view.cluster, settings_.rules, !lease_.breaker().reason.empty(),
            {.drain = [&](const WatchedNode& node, const DrainOrder& order) { return drain(node, order); },
             .store = [&](const WatchedNode& node, const RepairState& state) { store(node, state); }});
  for (const WatchedNode* node : stale_conditions(view)) mark_stale(*node);
  return {};
}

Result<void> Controller::update_breaker(const ClusterView& view) {
  const Breaker breaker = lease_.breaker();
  if (!breaker.reason.empty()) return {};
  if (!breaker.closed_at) return lease_.set_breaker("").map([] { log_line("the breaker has been closed"); });
  const std::string reason = why_open_breaker(view, settings_.rules, *breaker.closed_at);
  if (reason.empty()) return {};
  return lease_.set_breaker(reason).map([&] {
    log_line(fmt::format("the breaker is open: {}. To close it: {}", reason,
                         command_to_close_breaker(settings_.lease.lease_namespace, settings_.lease.name)));
  });
}

bool Controller::may_write() {
  if (!caught_up_ || lifecycle_->is_stopped()) return false;
  const int64_t term = caught_up_->first;
  const Result<bool> is_held = lease_.hold();
  if (!is_held) note_failure(is_held.error().message);
  if (is_held != true || !lease_.is_held() || term != lease_.term()) caught_up_.reset();
  return caught_up_.has_value();
}

std::optional<EvictionProgress> Controller::drain(const WatchedNode& node, const DrainOrder& order) {
  DrainPace& pace =
      paces_.try_emplace(node.name, DrainPace{.pauses = {kLongestRound / 2, kLongestDrainPause}})
          .first->second;
  if (std::exchange(pace.since, order.since) != order.since) pace.pauses.reset();
  if (Clock::now() < pace.next || !may_write()) return std::nullopt;
  const DrainReply reply =
      call_worker<DrainReply>(lifecycle_->worker_call(kDrainJob, "/", lease_.held_until()),
                              DrainRequest{settings_.kubeconfig, node.name, node.version, order})
          .value_or(DrainReply{.problem = fmt::format("the drain of {} got no answer", node.name)});
  if (!reply.problem.empty()) note_failure(reply.problem);
  if (!reply.evicted.empty()) {
    log_line(printable(fmt::format("{}: evicted {}", node.name, join(reply.evicted))));
    status_.edit([&](ControllerStatus& status) { status.evictions += std::ssize(reply.evicted); });
    pace.pauses.reset();
  }
  if (reply.progress && !reply.progress->remaining.empty()) pace.next = Clock::now() + pace.pauses.next();
  return reply.progress;
}

bool Controller::patch_node(const WatchedNode& node, std::string_view subresource, Tree changes) {
  if (!may_write()) return false;
  changes.at("metadata").append("resourceVersion", node.version);
  const Result<Tree> patched = api_.call("PATCH", fmt::format("/api/v1/nodes/{}{}", node.name, subresource),
                                         changes, lease_.held_until());
  if (patched) {
    cache_.update(read_watched_node(*patched));
    return true;
  }
  // After a conflict or a deletion, the watch brings the news.
  const int code = patched.error().code;
  if (code != EEXIST && code != ENOENT) note_failure(patched.error().message);
  if (code == EIO) caught_up_.reset();  // it may have been made all the same
  return false;
}

// One patch holds the state and the cordon, so they never disagree.
void Controller::store(const WatchedNode& node, const RepairState& state) {
  Tree changes;
  changes.at("metadata").at("annotations").append(kStateAnnotation, to_annotation(state));
  changes.at("metadata").at("labels").append(kRepairingLabel, state.is_under_way() ? Tree("true") : Tree());
  if (const bool is_ours = state.cordon == Cordon::ours; is_ours != (node.state.cordon == Cordon::ours))
    changes.at("spec").append("unschedulable", is_ours ? Tree(true) : Tree());
  if (patch_node(node, "", std::move(changes)) &&
      (state.phase != node.state.phase || state.reason != node.state.reason))
    announce(node, state);
}

void Controller::announce(const WatchedNode& node, const RepairState& state) {
  const std::string message = fmt::format("{}: {}", state.cause, state.reason);
  log_line(printable(fmt::format("{}: {}: {}", node.name, state.phase, message)));
  const ClusterEvent event{
      .suffix = fmt::format("{:x}", std::chrono::system_clock::now().time_since_epoch().count()),
      .reason = "GpuRepair" + event_reason_of(name_of(state.phase)),
      .message = message,
      .is_warning = state.phase != RepairPhase::in_service,
      .time = std::time(nullptr)};
  const Result<Tree> made =
      api_.call("POST", events_path(event), event_object(event, node.name), Clock::now() + kTimeForEvent);
  if (!made) note_failure(made.error().message);
}

void Controller::mark_stale(const WatchedNode& node) {
  const std::string message =
      fmt::format("gpunode's agent has not reported since {}, so the GPUs are not watched",
                  format_time(node.heartbeat.value_or(0)));
  Tree changes;
  changes.at("status")
      .at("conditions")
      .push(Tree::object({{"type", kConditionType},
                          {"status", "Unknown"},
                          {"reason", "AgentSilent"},
                          {"message", message},
                          {"lastTransitionTime", format_rfc3339(std::time(nullptr))}}));
  if (patch_node(node, "/status", std::move(changes))) log_line(printable(node.name) + ": " + message);
}

void Controller::note_failure(const std::string& problem) {
  if (lifecycle_->is_stopped()) return;
  has_failed_ = true;
  status_.edit([](ControllerStatus& status) { ++status.failed_calls; });
  if (has(logged_, problem)) return;
  if (logged_.size() == kMostLoggedProblems) logged_.erase(logged_.begin());
  logged_.push_back(problem);
  log_line("API server: " + printable(problem));
}

}  // namespace gpunode
