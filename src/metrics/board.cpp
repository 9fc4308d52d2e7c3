#include "metrics/board.h"

#include <sys/eventfd.h>

namespace gpunode {

Board::Board() : nudge_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Board::edit(const std::function<void(NodeState&)>& change) {
  {
    const std::scoped_lock lock(mutex_);
    change(state_);
    ++edits_;
    if (ended_ || state_.released || state_.needs_recovery()) ::eventfd_write(nudge_.get(), 1);
  }
  changed_.notify_all();
}

bool Board::wait_until(Clock::time_point time, const std::function<bool(const NodeState&)>& condition) const {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, time, [&] { return ended_ || condition(state_); });
  return !ended_;
}

bool Board::wait_for_edit(uint64_t& seen) const {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ended_ || edits_ != seen; });
  seen = edits_;
  return !ended_;
}

void Board::end() {
  edit([this](NodeState&) { ended_ = true; });
}

bool Board::has_ended() const {
  const std::scoped_lock lock(mutex_);
  return ended_;
}

Clock::time_point Board::at_latest(Clock::time_point deadline) const {
  // run_job() asks again when this time comes.
  constexpr std::chrono::seconds kLookAgain{1};
  return has_ended() ? Clock::time_point() : std::min(deadline, Clock::now() + kLookAgain);
}

}  // namespace gpunode
