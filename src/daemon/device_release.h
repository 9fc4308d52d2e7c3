#pragma once

#include <string>
#include <thread>
#include <vector>

#include "daemon/lifecycle.h"
#include "host/host.h"

// A reset of a GPU, or a reload of the driver, needs every device closed. To ask the daemons for that, a
// client notes in the StateDirectory until when, and calls each daemon's socket there. A daemon replies once
// its last worker has exited. One that starts meanwhile finds the note.
namespace gpunode {

// A script that dies after its request must not leave the node unwatched.
constexpr Seconds kLongestRelease{600};

struct ReleaseReply {
  int pid = 0;  // 0 for a daemon outside this PID namespace
  bool is_acknowledged = false;
};

// Has every daemon of this user release the devices for that long; zero ends a release.
[[nodiscard]] Result<std::vector<ReleaseReply>> request_release(const std::string& root, Seconds duration,
                                                                Clock::time_point deadline);

// The daemon's side. It uses alarm() for the end of a release, so SIGALRM has to call it with zero.
void release_for(Lifecycle& lifecycle, Seconds duration);

// Answers requests in a thread of its own, until the daemon stops.
class ReleaseServer {
 public:
  // It follows a standing request before it returns.
  ReleaseServer(std::string root, Lifecycle& lifecycle);

 private:
  void follow_note();
  void run();
  void answer(const UniqueFd& client);

  std::string root_;
  Lifecycle* lifecycle_;
  std::jthread thread_;
};

}  // namespace gpunode
