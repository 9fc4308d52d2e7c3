#include "mps.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "answers.h"

namespace sim {

void wait_for_mps_daemon() {
  std::array<char, PATH_MAX> in_tree{};
  Answer(kDriver, "mps-directory").text(in_tree);
  const char* chosen = std::getenv("CUDA_MPS_PIPE_DIRECTORY");  // NOLINT(concurrency-mt-unsafe)
  const int directory = ::open(chosen != nullptr ? chosen : in_tree.data(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (directory < 0) return;
  // By descriptor, since a tree's path can be too long for a socket's address.
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::ignore =
      std::snprintf(&address.sun_path[0], sizeof address.sun_path, "/proc/self/fd/%d/control", directory);
  const int daemon = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  char greeting = 0;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast)
  if (::connect(daemon, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    std::ignore = TEMP_FAILURE_RETRY(::recv(daemon, &greeting, 1, 0));
  ::close(daemon);
  ::close(directory);
}

}  // namespace sim
