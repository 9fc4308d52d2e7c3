#include "net/listener.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

bool is_ip_address(const std::string& host) {
  in6_addr parsed{};
  return ::inet_pton(contains(host, ":") ? AF_INET6 : AF_INET, host.c_str(), &parsed) == 1;
}

// Returns the bound port, in network byte order.
template <class Address>
std::optional<uint16_t> bind_to(const UniqueFd& socket, Address address, in_port_t Address::*port) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-reinterpret-cast): the socket interface
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(socket.get(), generic, size) != 0 || ::getsockname(socket.get(), generic, &size) != 0)
    return std::nullopt;
  return address.*port;
}

Result<Listener> listen_with(int family, const ListenAddress& address) {
  Listener listener{.socket = UniqueFd(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
                    .address = address};
  const std::string subject = "cannot listen on " + address.text();
  if (!listener.socket) return fail_errno(subject);
  const int on = 1;
  const int off = 0;
  ::setsockopt(listener.socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  std::optional<uint16_t> port;
  // An empty host leaves the address zero, which is every address.
  if (family == AF_INET6) {
    ::setsockopt(listener.socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    sockaddr_in6 wanted{.sin6_family = AF_INET6, .sin6_port = htons(address.port)};
    ::inet_pton(family, address.host.c_str(), &wanted.sin6_addr);
    port = bind_to(listener.socket, wanted, &sockaddr_in6::sin6_port);
  } else {
    sockaddr_in wanted{.sin_family = AF_INET, .sin_port = htons(address.port)};
    ::inet_pton(family, address.host.c_str(), &wanted.sin_addr);
    port = bind_to(listener.socket, wanted, &sockaddr_in::sin_port);
  }
  if (!port || ::listen(listener.socket.get(), SOMAXCONN) != 0) return fail_errno(subject);
  listener.address.port = ntohs(*port);
  return listener;
}

}  // namespace

Result<ListenAddress> ListenAddress::parse(std::string_view text) {
  text = trim(text);
  if (text.empty()) return fail("the value is empty");
  const size_t colon = text.rfind(':');
  const bool has_port =
      colon != std::string_view::npos && !text.ends_with(']') && !is_ip_address(std::string(text));
  ListenAddress address;
  if (has_port || to_unsigned(text)) {
    const std::string_view digits = has_port ? text.substr(colon + 1) : text;
    const uint64_t port = to_unsigned(digits).value_or(UINT64_MAX);
    if (port > UINT16_MAX) return fail(fmt::format("'{}' is not a port from 0 to 65535", digits));
    address.port = static_cast<uint16_t>(port);
    text = text.substr(0, has_port ? colon : 0);
  }
  address.host = text == "localhost" ? "127.0.0.1" : trim(text, "[]");
  if (!address.host.empty() && !is_ip_address(address.host))
    return fail(fmt::format("'{}' is not an IP address", text));
  return address;
}

std::string ListenAddress::text() const {
  return fmt::format("{}:{}", contains(host, ":") ? "[" + host + "]" : host, port);
}

Result<Listener> listen_on(const ListenAddress& address) {
  if (!address.host.empty()) return listen_with(contains(address.host, ":") ? AF_INET6 : AF_INET, address);
  Result<Listener> both = listen_with(AF_INET6, address);
  if (!both && both.error().code == EAFNOSUPPORT) return listen_with(AF_INET, address);
  return both;
}

}  // namespace gpunode
