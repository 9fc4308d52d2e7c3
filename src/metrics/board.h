#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/unique_fd.h"
#include "metrics/node_state.h"

namespace gpunode {

// The state that the exporter's threads share. Nothing that can block is done while it is locked.
class Board {
 public:
  Board();

  void edit(const std::function<void(NodeState&)>& change);

  template <class Reader>
  auto read(const Reader& reader) const {
    const std::scoped_lock lock(mutex_);
    return reader(state_);
  }

  // Until the time, the condition, or the end. Returns false at the end.
  bool wait_until(Clock::time_point time, const std::function<bool(const NodeState&)>& condition) const;
  // Until there have been more edits than `seen`, which it brings up to date. Returns false at the end.
  bool wait_for_edit(uint64_t& seen) const;

  void end();
  [[nodiscard]] bool has_ended() const;
  // A job's deadline that falls early at the end.
  [[nodiscard]] Clock::time_point at_latest(Clock::time_point deadline) const;
  // For the one job that lasts, in place of that: readable when it may have to let go of the devices.
  [[nodiscard]] int nudge() const { return nudge_.get(); }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  UniqueFd nudge_;
  NodeState state_;
  uint64_t edits_ = 0;
  bool ended_ = false;
};

}  // namespace gpunode
