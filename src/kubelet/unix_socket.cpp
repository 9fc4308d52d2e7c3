#include "kubelet/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/format.h"
#include "base/path.h"

namespace gpunode {

Result<UniqueFd> connect_under(const Host& host, std::string_view path) {
  const Result<std::string> resolved = host.resolve(path);
  if (!resolved) return fail(resolved.error());
  const Result<UniqueFd> folder = host.open_folder(parent_of(*resolved));
  if (!folder) return fail(folder.error());
  // Through the folder's descriptor, since root and path together may not fit an address.
  const std::string name = fmt::format("/proc/self/fd/{}/{}", folder->get(), base_name(*resolved));
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return fail_errno(path, ENAMETOOLONG);
  name.copy(&address.sun_path[0], name.size());
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
  if (!socket || ::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return fail_errno(path);
  return socket;
}

}  // namespace gpunode
