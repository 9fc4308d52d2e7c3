#include "network_check/endpoint_runner.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/format.h"
#include "base/worker.h"
#include "checks/session.h"
#include "network_check/endpoint_job.h"

namespace gpunode {
namespace {

constexpr uint64_t kRailMessage = 1024 * kMebibyte;  // smaller ones do not fill a link
constexpr uint64_t kGroupMessage = 256 * kMebibyte;  // its check takes longer with each rank
constexpr uint64_t kTcpMessage = 32 * kMebibyte;
constexpr std::chrono::seconds kTimeToLeave{2};
constexpr std::string_view kJoiningCall = "ncclCommInitRank";

EndpointOrder order_for(const EndpointTest& test) {
  const EndpointOffer& offer = test.endpoint->offer;
  EndpointOrder order{.work = test.node->work, .task = test.task, .interface = test.interface};
  order.work.effort.largest_message = offer.fabric == FabricKind::tcp ? kTcpMessage
                                      : test.task.is_group            ? kGroupMessage
                                                                      : kRailMessage;
  Step& step =
      order.work.steps.emplace_back(Step{.test = std::string(kNetworkTest), .gpus = {test.endpoint->gpu}});
  Strings& settings = order.work.nccl_settings;
  // A dead path then errs in 7.5 s, and not in 30.
  settings.insert(settings.begin(), "NCCL_IB_TIMEOUT=18");
  if (test.task.is_group) {
    // The ranks of a node have to see each other's GPUs.
    for (const LocalEndpoint& other : test.node->endpoints) {
      if (other.offer.set_aside.empty()) step.gpus.push_back(other.gpu);
    }
    return order;
  }
  // A tree would flatter two nodes, and the others would lead the traffic past the adapter.
  settings.insert(settings.end(),
                  {"NCCL_ALGO=Ring", "NCCL_MNNVL_ENABLE=0", "NCCL_P2P_DISABLE=1", "NCCL_SHM_DISABLE=1"});
  if (!offer.adapter.empty() && offer.fabric != FabricKind::efa)
    settings.push_back("NCCL_IB_HCA==" + offer.adapter);
  return order;
}

// Follows the worker's replies.
class EndWatch {
 public:
  explicit EndWatch(const EndpointTest& test)
      : test_(&test), patience_(test.patience.for_task(test.task.is_group)) {}

  void take(const EndpointReply& reply) {
    if (!reply.id.empty()) test_->on_id(reply.id);
    if (reply.log) log_ = *reply.log;
    if (reply.driver && !reply.driver->call.empty()) {
      call_ = reply.driver->call;
      has_joined_ |= call_ == kJoiningCall;
      allow(has_joined_ && call_ != kJoiningCall ? patience_.collective : patience_.start());
    }
    if (!reply.outcome) return;
    outcome_ = reply.outcome;
    gave_up_ = reply.gave_up;
    allow(kTimeToLeave);
  }

  [[nodiscard]] Clock::time_point deadline() const { return std::min(call_deadline_, end_); }

  [[nodiscard]] EndReport report(const Ending& ending) const {
    EndReport report = outcome_ ? report_outcome(*outcome_) : report_ending(ending);
    report.transport = fit_for_message(log_.transport);
    const bool has_rdma = test_->endpoint->offer.fabric != FabricKind::tcp;
    if (has_rdma && log_.shows_tcp()) {
      report.result = TrialResult::tcp;
      report.detail = fmt::format("that NCCL used TCP ({}), though the node has RDMA", log_.transport);
    } else if (has_rdma && log_.transport.empty() && report.result == TrialResult::passed) {
      report = {.result = TrialResult::unable, .detail = "NCCL's log does not say which transport it used"};
    } else if (!log_.warning.empty() && report.speed == 0 &&
               !contains(report.detail, log_.warning.substr(0, 40))) {
      report.detail += "; NCCL warned: " + log_.warning;
    }
    report.detail = fit_for_message(report.detail);
    return report;
  }

 private:
  void allow(Seconds time) {
    allowed_ = to_duration(time);
    call_deadline_ = Clock::now() + allowed_;
  }

  // Before it joins the communicator, whatever goes wrong is this node's own matter.
  [[nodiscard]] EndReport failure(TrialResult result, std::string detail) const {
    return {.result = has_joined_ ? result : TrialResult::unable, .detail = std::move(detail)};
  }

  [[nodiscard]] EndReport report_outcome(const Outcome& outcome) const {
    if (gave_up_ || outcome.figures.empty()) return failure(TrialResult::error, outcome.reason);
    return {.result = outcome.status == CheckStatus::passed ? TrialResult::passed : TrialResult::wrong,
            .speed = outcome.figures.front().value,
            .detail = outcome.reason};
  }

  [[nodiscard]] EndReport report_ending(const Ending& ending) const {
    if (ending.kind == Ending::Kind::crashed)
      return failure(TrialResult::error, fmt::format("{} in {}", describe(ending), call_));
    if (ending.kind != Ending::Kind::late) return {.result = TrialResult::unable, .detail = describe(ending)};
    if (Clock::now() < deadline()) return {.result = TrialResult::cancelled};
    return failure(TrialResult::hang,
                   end_ < call_deadline_
                       ? fmt::format("no result in {:.0f} s", patience_.task().count())
                       : fmt::format("no return from {} in {} s", call_, whole_seconds(allowed_)));
  }

  const EndpointTest* test_;
  Patience patience_;
  Clock::duration allowed_ = to_duration(patience_.start());
  Clock::time_point call_deadline_ = Clock::now() + allowed_,
                    end_ = Clock::now() + to_duration(patience_.task());
  std::string call_ = "the worker's start";
  bool has_joined_ = false, gave_up_ = false;
  std::optional<Outcome> outcome_;
  NcclLog log_;
};

// A counter that has fallen was reset, and tells nothing.
PortCounts rises_since(const PortCounts& before, const PortCounts& now) {
  PortCounts rises;
  for (const auto& [name, count] : now) {
    const auto earlier = before.find(name);
    if (earlier != before.end() && count > earlier->second && rises.size() < kMostCounters)
      rises[name] = count - earlier->second;
  }
  return rises;
}

}  // namespace

Cancellation::Cancellation() : wakeup_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Cancellation::cancel(Clock::duration grace) {
  deadline_ = std::min(deadline(), Clock::now() + grace);
  ::eventfd_write(wakeup_.get(), 1);
}

EndReport test_endpoint(const EndpointTest& test, const Cancellation& cancellation) {
  const LocalEndpoint& endpoint = *test.endpoint;
  const std::string& root = test.node->work.root;
  EndWatch watch(test);
  EndpointReply reply;
  const Ending ending =
      call_worker({.job = kEndpointJob,
                   .root = root,
                   .deadline = [&] { return std::min(watch.deadline(), cancellation.deadline()); },
                   .exclusive_key = fmt::format("{}-{}", kCheckJob, endpoint.gpu.address),
                   .wakeup_fd = cancellation.wakeup_fd()},
                  order_for(test), reply, [&] { watch.take(std::exchange(reply, {})); });
  EndReport report = watch.report(ending);
  if (!endpoint.counters.empty())
    report.counters =
        rises_since(endpoint.counters, read_port_counts(root, endpoint.offer, test.patience.collective));
  return report;
}

}  // namespace gpunode
