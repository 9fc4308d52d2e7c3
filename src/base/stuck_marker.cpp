#include "base/stuck_marker.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <string>

#include "base/format.h"

namespace gpunode {
namespace {

int call_with_name(int (*call)(int, const sockaddr*, socklen_t), const UniqueFd& socket,
                   std::string_view key) {
  sockaddr_un address{.sun_family = AF_UNIX};
  ("gpunode-stuck-" + std::string(key)).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

}  // namespace

std::string exclusive_key(std::string_view job, const std::string& root) {
  // From the kernel's cache: the root itself may be a dead mount.
  struct statx info {};
  ::statx(AT_FDCWD, root.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &info);
  return fmt::format("{}-{}:{}-{}", job, info.stx_dev_major, info.stx_dev_minor, info.stx_ino);
}

UniqueFd new_stuck_marker() {
  return UniqueFd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

void mark_stuck(const UniqueFd& marker, std::string_view key) {
  if (call_with_name(::bind, marker, key) == 0) ::listen(marker.get(), SOMAXCONN);
}

bool is_marked_stuck(std::string_view key) {
  const UniqueFd probe = new_stuck_marker();
  // Nobody accepts, so after thousands of probes the queue is full and its owner can no longer be asked.
  if (call_with_name(::connect, probe, key) != 0) return errno == EAGAIN;
  ucred owner{};
  socklen_t size = sizeof owner;
  return ::getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) == 0 &&
         (owner.uid == 0 || owner.uid == ::geteuid());
}

}  // namespace gpunode
