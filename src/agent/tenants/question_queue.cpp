#include "agent/tenants/question_queue.h"

#include <algorithm>

namespace gpunode {

void QuestionQueue::put(const TenantQuestion& question) {
  if (std::ranges::count(entries_, question, &Entry::question) > 0) return;
  remove_if([&](const std::string& uid) { return uid == question.pod.uid; });
  entries_.push_back({.question = question});
}

void QuestionQueue::remove_if(const std::function<bool(const std::string&)>& has_gone) {
  std::erase_if(entries_, [&](const Entry& entry) { return has_gone(entry.question.pod.uid); });
}

Clock::time_point QuestionQueue::turn_of(const Entry& entry) const {
  if (entry.is_taken) return Clock::time_point::max();
  const auto rest = resting_until_.find(entry.question.pod.pod_namespace);
  return rest != resting_until_.end() ? rest->second : Clock::time_point();
}

Clock::time_point QuestionQueue::next_turn() const {
  Clock::time_point next = Clock::time_point::max();
  for (const Entry& entry : entries_) next = std::min(next, turn_of(entry));
  return next;
}

std::optional<TenantQuestion> QuestionQueue::take(Clock::time_point now) {
  std::erase_if(resting_until_, [&](const auto& rest) { return rest.second <= now; });
  const auto first =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return turn_of(entry) <= now; });
  if (first == entries_.end()) return std::nullopt;
  first->is_taken = true;
  resting_until_[first->question.pod.pod_namespace] = now + interval_;
  return first->question;
}

}  // namespace gpunode
