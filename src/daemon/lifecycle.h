#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "base/unique_fd.h"
#include "base/worker.h"

namespace gpunode {

// What every thread of a daemon has to follow: whether it is stopping, and whether the devices are released.
// The threads wait here, so that either change wakes them all.
class Lifecycle {
 public:
  Lifecycle();

  void stop();
  [[nodiscard]] bool is_stopped() const { return is_stopped_; }
  // Readable once it has stopped.
  [[nodiscard]] int stop_fd() const { return stop_fd_.get(); }

  // While the devices are released, nothing calls the driver.
  void set_released(bool released);
  [[nodiscard]] bool is_released() const { return is_released_; }
  // Runs work that may open the devices, unless they are released. Returns whether it ran.
  bool use_devices(const std::function<void()>& work);
  // They are released, and the last work that had them open has ended. Call it from a wait's condition.
  [[nodiscard]] bool has_closed_devices() const { return is_released_ && device_users_ == 0; }
  // An eventfd for the supervisor of the one worker that keeps the devices open between readings.
  [[nodiscard]] int holder_wakeup_fd() const { return holder_wakeup_fd_.get(); }
  void wake_holder() const;

  // Makes a change under the lock, and has each wait test its condition again.
  void change(const std::function<void()>& edit);
  // Tests the condition under the lock. Returns false once the daemon has stopped.
  bool wait_until(Clock::time_point time, const std::function<bool()>& condition) const;
  bool sleep_for(Clock::duration time) const;
  [[nodiscard]] std::unique_lock<std::mutex> lock() const { return std::unique_lock(mutex_); }

  // A call that ends at that time, or when the daemon stops.
  [[nodiscard]] WorkerCall worker_call(std::string_view job, std::string root,
                                       Clock::time_point deadline) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  UniqueFd stop_fd_, holder_wakeup_fd_;
  std::atomic<bool> is_stopped_ = false, is_released_ = false;
  int device_users_ = 0;
};

}  // namespace gpunode
