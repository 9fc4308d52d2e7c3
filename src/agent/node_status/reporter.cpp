#include "agent/node_status/reporter.h"
#include "base/log.h"

namespace gpunode {
namespace {

constexpr size_t kMostWaitingEvents = 256;
// A small batch, so that even a slow server handles it within the timeout.
constexpr size_t kMostEventsAtOnce = 16;
constexpr std::chrono::seconds kApiTimeout{20};
constexpr std::chrono::seconds kFirstApiRetry{1}, kLongestApiRetry{30};
// The Node is reread regularly, since one that was deleted and recreated has lost its labels.
constexpr std::chrono::seconds kRereadPeriod{120};

}  // namespace

Reporter::Reporter(std::string kubeconfig, std::string node_name)
    : wanted_{.kubeconfig = std::move(kubeconfig), .node_name = std::move(node_name)},
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void Reporter::report(const NodeStatus& status, const std::vector<ClusterEvent>& events) {
  const std::scoped_lock lock(mutex_);
  if (status == wanted_.status && events.empty()) return;
  wanted_.status = status;
  for (const ClusterEvent& event : events) {
    if (wanted_.events.size() == kMostWaitingEvents) wanted_.events.erase(wanted_.events.begin());
    wanted_.events.push_back(event);
  }
  has_changes_ = true;
  changed_.notify_all();
}

void Reporter::run(const std::stop_token& stop) {
  Backoff retries(kFirstApiRetry, kLongestApiRetry);
  Strings logged;
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return has_changes_; });
  while (!stop.stop_requested()) {
    has_changes_ = false;
    ClusterRequest request = wanted_;
    request.events.resize(std::min(request.events.size(), kMostEventsAtOnce));
    lock.unlock();
    const Clock::time_point end = Clock::now() + kApiTimeout;
    const ClusterOutcome outcome = run_cluster_job(request, [&] {
      return stop.stop_requested() ? Clock::time_point() : std::min(end, Clock::now() + kFirstApiRetry);
    });
    if (stop.stop_requested()) return;
    for (const std::string& problem : outcome.problems) {
      if (!has(logged, problem)) log_line("API server: " + problem);
    }
    if (outcome.problems.empty() && !logged.empty()) log_line("API server: all is delivered again");
    logged = outcome.problems;
    if (logged.empty()) retries.reset();
    lock.lock();
    std::erase_if(wanted_.events,
                  [&](const ClusterEvent& event) { return has(outcome.finished_events, event.suffix); });
    has_changes_ = has_changes_ || (!outcome.finished_events.empty() && !wanted_.events.empty());
    changed_.wait_for(lock, stop, logged.empty() ? kRereadPeriod : retries.next(),
                      [&] { return has_changes_; });
  }
}

}  // namespace gpunode
