#include "agent/bulletin.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"

namespace gpunode {
namespace {

// "gpu-fell-off-bus" becomes "GpuFellOffBus".
std::string reason_of(std::string_view id) {
  std::string reason;
  for (const std::string_view word : words(id, "-"))
    reason.append(1, static_cast<char>(std::toupper(word.front()))).append(word.substr(1));
  return reason;
}

}  // namespace

void Bulletin::add_event(ClusterEvent event, News& news) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  last_event_ = std::max<int64_t>(last_event_ + 1, std::chrono::nanoseconds(now).count());
  event.suffix = fmt::format("{:x}", last_event_);
  event.time = std::chrono::floor<std::chrono::seconds>(now).count();
  news.events.push_back(std::move(event));
}

Bulletin::News Bulletin::update(const Notices& notices, const std::string& blind_spot,
                                const Strings& returned) {
  News news{
      .condition = {.status = "False", .reason = "NoProblemFound", .message = "gpunode finds no fault"}};
  if (!blind_spot.empty())
    news.condition = {.status = "Unknown", .reason = "NotExamined", .message = blind_spot};
  if (std::exchange(blind_spot_, blind_spot) != blind_spot && !blind_spot.empty())
    news.lines.push_back(blind_spot);
  Strings standing;
  for (const Notice& notice : notices) {
    standing.push_back(notice.key());
    const auto [entry, is_new] = told_.emplace(notice.key(), notice);
    Notice& told = entry->second;
    const ClusterEvent event{.reason = reason_of(told.id), .message = told.text};
    if (is_new) {
      told.pods.clear();
      news.lines.push_back(
          fmt::format("{}[{}]: {}", notice.is_error ? "error" : "warning", notice.id, notice.text));
      if (notice.is_of_node) add_event(event, news);
    }
    for (const AffectedPod& pod : notice.pods) {
      if (std::ranges::count(told.pods, pod) == 0)
        add_event({.reason = event.reason, .message = event.message, .pod = pod}, news);
    }
    if (!notice.pods.empty()) told.pods = notice.pods;
    if (notice.is_error && notice.is_of_node && news.condition.status != "True")
      news.condition = {.status = "True", .reason = event.reason, .message = event.message};
  }
  std::erase_if(told_, [&](const auto& entry) {
    if (!has(standing, entry.first)) news.lines.push_back("over: " + printable(trim(entry.first)));
    return !has(standing, entry.first);
  });
  if (!returned.empty()) {
    news.lines.push_back("recovered: " + join(returned));
    add_event({.reason = "GpuRecovered",
               .message = fmt::format("{} answered twice with no fault: {}", count_of(returned.size(), "GPU"),
                                      join(returned)),
               .is_warning = false},
              news);
  }
  return news;
}

}  // namespace gpunode
