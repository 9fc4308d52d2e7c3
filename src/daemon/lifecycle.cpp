#include "daemon/lifecycle.h"

#include <sys/eventfd.h>

namespace gpunode {

// A read takes only one from a semaphore, so every thread that polls stop_fd_ finds it readable.
Lifecycle::Lifecycle()
    : stop_fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)),
      holder_wakeup_fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Lifecycle::stop() {
  change([this] { is_stopped_ = true; });
  ::eventfd_write(stop_fd_.get(), UINT32_MAX);
  wake_holder();
}

void Lifecycle::set_released(bool released) {
  change([&] { is_released_ = released; });
  wake_holder();
}

bool Lifecycle::use_devices(const std::function<void()>& work) {
  {
    const std::scoped_lock lock(mutex_);
    if (is_released_) return false;
    ++device_users_;
  }
  work();
  change([this] { --device_users_; });
  return true;
}

void Lifecycle::wake_holder() const { ::eventfd_write(holder_wakeup_fd_.get(), 1); }

void Lifecycle::change(const std::function<void()>& edit) {
  {
    const std::scoped_lock lock(mutex_);
    edit();
  }
  changed_.notify_all();
}

bool Lifecycle::wait_until(Clock::time_point time, const std::function<bool()>& condition) const {
  std::unique_lock lock(mutex_);
  const auto is_over = [&] { return is_stopped_ || condition(); };
  // Before glibc 2.30, libstdc++ converts the time to the system clock, where the largest one overflows.
  if (time == Clock::time_point::max()) {
    changed_.wait(lock, is_over);
  } else {
    changed_.wait_until(lock, time, is_over);
  }
  return !is_stopped_;
}

bool Lifecycle::sleep_for(Clock::duration time) const {
  return wait_until(Clock::now() + time, [] { return false; });
}

WorkerCall Lifecycle::worker_call(std::string_view job, std::string root, Clock::time_point deadline) const {
  return {.job = job,
          .root = std::move(root),
          .deadline = [deadline] { return deadline; },
          .is_dismissed = [this] { return is_stopped(); },
          .wakeup_fd = stop_fd()};
}

}  // namespace gpunode
