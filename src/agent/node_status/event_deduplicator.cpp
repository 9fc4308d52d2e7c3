#include "agent/node_status/event_deduplicator.h"

#include <algorithm>

#include "base/format.h"
#include "knowledge/catalog.h"

namespace gpunode {
namespace {

// The condition while no fault is known.
Condition condition_without_fault(const Health& health) {
  if (!health.unknown_reason.empty())
    return {.status = "Unknown",
            .reason = "NotExamined",
            .message = "the GPUs could not be examined; " + printable(health.unknown_reason)};
  const std::string message = "gpunode finds no fault" +
                              (health.unchecked.empty() ? "" : "; not checked: " + health.unchecked_areas());
  if (health.node == Fitness::unknown && !health.unchecked.empty())
    return {.status = "Unknown", .reason = "NotFullyExamined", .message = message};
  return {.status = "False", .reason = "NoProblemFound", .message = message};
}

// The first fault is told in full. Its message is followed by the other faults, and by the pods of all.
std::string rest_of_condition(const Notices& notices) {
  constexpr size_t kMostNamed = 32;
  Strings faults;
  Strings pods;
  for (const Notice& notice : notices) {
    if (!notice.is_fault_of_node()) continue;
    faults.push_back(notice.id + (notice.subjects.empty() ? "" : " (" + join_some(notice.subjects) + ")"));
    for (const AffectedPod& pod : notice.pods) add_once(pods, pod.label());
  }
  std::ranges::sort(pods);
  std::string text;
  if (faults.size() > 1)
    text += ". Other faults: " + join_some({faults.begin() + 1, faults.end()}, kMostNamed);
  if (!pods.empty()) text += ". Affected pods: " + join_some(pods, kMostNamed);
  return printable(text);
}

// A tenant reads its pod's events, and the text of a finding about more than that pod can name other tenants.
std::string cause_for_pod(const Notice& notice, const AffectedPod& pod) {
  const CatalogEntry* entry = find_entry(notice.id);
  if (entry == nullptr || (!notice.is_of_node && notice.subjects == Strings{pod.label()})) return notice.text;
  return printable(
      fmt::format("{}. More: kubectl gpunode doctor --pod {}", entry->title, shell_word(pod.label())));
}

std::string message_for_pod(const Notice& notice, const AffectedPod& pod) {
  if (notice.withdraws.empty()) return cause_for_pod(notice, pod);
  return shorten(
      printable(fmt::format("This pod's GPU is out of service, and a restarted container gets the same one. "
                            "To get another, replace the pod: `kubectl delete pod -n {} {}`. The cause: ",
                            shell_word(pod.pod_namespace), shell_word(pod.name))) +
          cause_for_pod(notice, pod),
      kLongestNotice);
}

std::string log_line_of(const Notice& notice) {
  return fmt::format("{}[{}]: {}", notice.is_error ? "error" : "warning", notice.id, notice.text);
}

}  // namespace

void EventDeduplicator::add_event(ClusterEvent event, Time now, News& news) {
  last_event_ = std::max<int64_t>(last_event_ + 1, std::chrono::nanoseconds(now.time_since_epoch()).count());
  event.suffix = fmt::format("{:x}", last_event_);
  event.time = std::chrono::system_clock::to_time_t(now);
  news.events.push_back(std::move(event));
}

EventDeduplicator::News EventDeduplicator::update(const Notices& notices, const Health& health,
                                                  const Strings& recovered, Time now) {
  News news{.condition = condition_without_fault(health)};
  const bool is_unknown = news.condition.status == "Unknown" && health.node != Fitness::unfit;
  const std::string unknown_reason = is_unknown ? news.condition.message : "";
  if (std::exchange(unknown_reason_, unknown_reason) != unknown_reason && is_unknown)
    news.lines.push_back(unknown_reason);
  Strings current;
  for (const Notice& notice : notices) {
    current.push_back(notice.key());
    const auto [entry, is_new] = reported_.emplace(notice.key(), notice);
    Notice& reported = entry->second;
    const ClusterEvent event{.reason = event_reason_of(reported.id), .message = reported.text};
    if (is_new) {
      reported.pods.clear();
      news.lines.push_back(log_line_of(notice));
      if (notice.is_of_node) add_event(event, now, news);
    }
    for (const AffectedPod& pod : notice.pods) {
      if (std::ranges::count(reported.pods, pod) == 0)
        add_event({.reason = event.reason, .message = message_for_pod(reported, pod), .pod = pod}, now, news);
    }
    if (!notice.pods.empty()) reported.pods = notice.pods;
    if (notice.is_fault_of_node() && news.condition.status != "True")
      news.condition = {
          .status = "True", .reason = event.reason, .message = event.message + rest_of_condition(notices)};
  }
  std::erase_if(reported_, [&](const auto& entry) {
    if (!has(current, entry.first)) news.lines.push_back("over: " + printable(trim(entry.first)));
    return !has(current, entry.first);
  });
  if (!recovered.empty()) {
    news.lines.push_back("recovered: " + join(recovered));
    add_event({.reason = "GpuRecovered",
               .message = fmt::format("{} answered twice with no fault: {}",
                                      count_of(recovered.size(), "GPU"), join(recovered)),
               .is_warning = false},
              now, news);
  }
  return news;
}

}  // namespace gpunode
