#include "host/locks.h"

#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "base/state_directory.h"

namespace gpunode {

Result<UniqueFd> open_state_lock(const Host& host, const std::string& name) {
  return host.open_directory("/")
      .and_then([](const UniqueFd& root) {
        return StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes);
      })
      .and_then([&](const StateDirectory& state) { return state.open_lock_file(name); });
}

bool lock_until(const UniqueFd& file, Clock::time_point deadline) {
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return true;
}

}  // namespace gpunode
