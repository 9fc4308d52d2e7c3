#pragma once

#include "daemon/lifecycle.h"

namespace gpunode {

// State that a daemon's threads share, under its Lifecycle's lock. Do nothing that can block while it is
// locked.
template <class State>
class SharedState {
 public:
  explicit SharedState(Lifecycle& lifecycle) : lifecycle_(&lifecycle) {}

  [[nodiscard]] Lifecycle& lifecycle() const { return *lifecycle_; }

  void edit(const std::function<void(State&)>& change) {
    lifecycle_->change([&] {
      change(state_);
      ++edits_;
    });
  }

  template <class Reader>
  auto read(const Reader& reader) const {
    const auto lock = lifecycle_->lock();
    return reader(state_);
  }

  // These return false once the daemon has stopped.
  bool wait_until(Clock::time_point time, const std::function<bool(const State&)>& condition) const {
    return lifecycle_->wait_until(time, [&] { return condition(state_); });
  }
  // Waits for more edits than `seen`, and updates that.
  bool wait_for_edit(uint64_t& seen) const {
    return lifecycle_->wait_until(Clock::time_point::max(),
                                  [&] { return std::exchange(seen, edits_) != edits_; });
  }

 private:
  Lifecycle* lifecycle_;
  State state_;
  uint64_t edits_ = 0;
};

}  // namespace gpunode
