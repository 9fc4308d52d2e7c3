#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/tenants/protocol.h"
#include "base/clock.h"

namespace gpunode {

// The labelled pods of this node, in the order in which they asked. However often a namespace asks, it gets
// one diagnosis in each interval, so it can neither load the node nor keep others waiting.
class QuestionQueue {
 public:
  explicit QuestionQueue(Clock::duration interval) : interval_(interval) {}

  // A pod has one question at most.
  void put(const TenantQuestion& question);
  // Its label, or the pod, has gone.
  void remove_if(const std::function<bool(const std::string& uid)>& has_gone);

  // When take() next has a question; the end of time if none waits.
  [[nodiscard]] Clock::time_point next_turn() const;
  std::optional<TenantQuestion> take(Clock::time_point now);

 private:
  struct Entry {
    TenantQuestion question;
    bool is_taken = false;
  };
  [[nodiscard]] Clock::time_point turn_of(const Entry& entry) const;

  Clock::duration interval_;
  std::vector<Entry> entries_;
  std::map<std::string, Clock::time_point> resting_until_;  // by namespace
};

}  // namespace gpunode
