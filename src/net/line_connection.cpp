#include "net/line_connection.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>

namespace gpunode {
namespace {

// So that one address that never answers leaves time for the others.
constexpr std::chrono::seconds kLongestConnect{5};

bool becomes_writable(int socket, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  pollfd wanted{.fd = socket, .events = POLLOUT};
  return left > 0 && ::poll(&wanted, 1, static_cast<int>(left)) > 0;
}

// An IPv4 address reads the same on an IPv6 socket.
std::string numeric_address(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  if (address == nullptr ||
      ::getnameinfo(address, address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in),
                    text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
    return {};
  const std::string_view name = text.data();
  return std::string(contains(name, ".") && name.starts_with("::ffff:") ? cut(name, "::ffff:").second : name);
}

// Returns an errno value.
int connect_by(const UniqueFd& socket, const addrinfo& address, Clock::time_point deadline) {
  if (!socket || (::connect(socket.get(), address.ai_addr, address.ai_addrlen) != 0 && errno != EINPROGRESS))
    return errno;
  if (!becomes_writable(socket.get(), deadline)) return ETIMEDOUT;
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

LineConnection::LineConnection(UniqueFd socket) : socket_(std::move(socket)) {
  const int on = 1;
  ::setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Result<LineConnection> LineConnection::open(const std::string& host, uint16_t port,
                                            Clock::time_point deadline) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0)
    return fail(host + ": " + ::gai_strerror(error), EHOSTUNREACH);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  int error = EHOSTUNREACH;
  for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
    UniqueFd socket(::socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    error = connect_by(socket, *address, std::min(deadline, Clock::now() + kLongestConnect));
    if (error == 0) return LineConnection(std::move(socket));
  }
  return fail_errno(host + " port " + std::to_string(port), error);
}

std::string LineConnection::own_address() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  return ::getsockname(socket_.get(), generic, &size) == 0 ? numeric_address(generic) : "";
}

Result<Strings> LineConnection::receive(size_t longest) {
  std::array<char, 8192> chunk{};
  const size_t room = std::min(chunk.size(), longest - std::min(longest, partial_.size()));
  const ssize_t count = ::recv(socket_.get(), chunk.data(), room, 0);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Strings();
  if (count <= 0) return fail("the connection was closed", ECONNRESET);
  partial_.append(chunk.data(), static_cast<size_t>(count));
  const size_t whole = partial_.rfind('\n') + 1;
  Strings complete = owned(lines(std::string_view(partial_).substr(0, whole)));
  partial_.erase(0, whole);
  if (partial_.size() >= longest) return fail("a message is longer than " + format_bytes(longest), EMSGSIZE);
  if (partial_.empty()) partial_.shrink_to_fit();
  return complete;
}

Result<void> LineConnection::send(std::string_view text, Clock::time_point deadline) const {
  while (!text.empty()) {
    const ssize_t count = ::send(socket_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) return fail("the connection was closed", ECONNRESET);
    if (count < 0 && !becomes_writable(socket_.get(), deadline))
      return fail("it reads no messages", ETIMEDOUT);
    text.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  }
  return {};
}

std::string interface_with_address(std::string_view address) {
  ifaddrs* found = nullptr;
  if (address.empty() || ::getifaddrs(&found) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(found, ::freeifaddrs);
  for (const ifaddrs* one = found; one != nullptr; one = one->ifa_next) {
    if (numeric_address(one->ifa_addr) == address) return one->ifa_name;
  }
  return address.starts_with("127.") ? "lo" : "";
}

}  // namespace gpunode
