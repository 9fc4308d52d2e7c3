#pragma once

namespace gpunode {

// Ends this process with an error if it is still at work on an image after 20 s. An image can be built, or
// served through FUSE, so that any single call takes for ever.
class Watchdog {
 public:
  Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog(Watchdog&&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  Watchdog& operator=(Watchdog&&) = delete;
  ~Watchdog();
};

}  // namespace gpunode
