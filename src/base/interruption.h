#pragma once

#include <poll.h>

#include <csignal>

#include "base/signals.h"

namespace gpunode {

// Holds SIGINT, SIGTERM and SIGHUP back for the rest of this process, so that it can clean up first. Make it
// while no other thread runs.
class Interruption {
 public:
  Interruption()
      : signals_(ignores_hangup() ? catch_signals({SIGINT, SIGTERM})
                                  : catch_signals({SIGINT, SIGTERM, SIGHUP})) {}

  // The signal is never read, and so stays pending.
  [[nodiscard]] bool has_come() const {
    pollfd entry{.fd = fd(), .events = POLLIN};
    return ::poll(&entry, 1, 0) > 0;
  }
  // Readable once it has come.
  [[nodiscard]] int fd() const { return signals_.get(); }

 private:
  // As under nohup. A blocked signal would arrive all the same.
  static bool ignores_hangup() {
    struct sigaction current {};
    return ::sigaction(SIGHUP, nullptr, &current) == 0 && current.sa_handler == SIG_IGN;
  }

  UniqueFd signals_;
};

inline bool is_interrupted(const Interruption* interruption) {
  return interruption != nullptr && interruption->has_come();
}

}  // namespace gpunode
