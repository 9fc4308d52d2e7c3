#include "net/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {
namespace {

// `attach` is connect() or bind().
Result<UniqueFd> socket_at(const Host& host, std::string_view path, decltype(::connect)& attach) {
  const Result<UniqueFd> directory = host.open_directory(parent_of(path));
  if (!directory) return fail(directory.error());
  // Go through the directory's descriptor, since the full path can be too long for a socket address.
  const std::string name = fmt::format("/proc/self/fd/{}/{}", directory->get(), base_name(path));
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return fail_errno(path, ENAMETOOLONG);
  name.copy(&address.sun_path[0], name.size());
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
  if (!socket || attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return fail_errno(path);
  return socket;
}

}  // namespace

Result<UniqueFd> connect_under(const Host& host, std::string_view path) {
  return host.resolve(path).and_then(
      [&](const std::string& resolved) { return socket_at(host, resolved, ::connect); });
}

Result<UniqueFd> listen_under(const Host& host, std::string_view path) {
  Result<UniqueFd> socket = socket_at(host, path, ::bind);
  if (socket && ::listen(socket->get(), SOMAXCONN) != 0) return fail_errno(path);
  return socket;
}

std::optional<int> listener_at(const Host& host, std::string_view path) {
  const Result<UniqueFd> socket = connect_under(host, path);
  if (!socket) return socket.error().code == EAGAIN ? std::optional(0) : std::nullopt;  // its queue is full
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(socket->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

}  // namespace gpunode
