#include "net/http_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>
#include <vector>

namespace gpunode {
namespace {

constexpr size_t kMostHttpConnections = 128;
// Far below that limit, so that a new client can send its request before newer ones evict it.
constexpr size_t kAcceptedAtOnce = 8;

}  // namespace

void HttpServer::serve_until_readable(int interruption) {
  std::vector<pollfd> watched;
  do {
    watched.clear();
    for (const HttpConnection& connection : connections_)
      watched.push_back({.fd = connection.socket(),
                         .events = static_cast<short>(connection.wants_to_write() ? POLLOUT : POLLIN)});
    watched.push_back({.fd = listener_.get(), .events = POLLIN});
    watched.push_back({.fd = interruption, .events = POLLIN});
    ::poll(watched.data(), watched.size(), milliseconds_to_wait());

    size_t at = 0;
    std::list<HttpConnection> active;
    for (auto next = connections_.begin(); next != connections_.end(); ++at) {
      const auto connection = next++;
      const bool is_ready = watched[at].revents != 0;
      if (connection->deadline() <= Clock::now() || (is_ready && !connection->advance(handler_))) {
        connections_.erase(connection);
      } else if (is_ready) {
        active.splice(active.end(), connections_, connection);
      }
    }
    connections_.splice(connections_.end(), active);
    if (watched[at].revents != 0) accept_some();
  } while (watched.back().revents == 0);
}

void HttpServer::accept_some() {
  for (size_t count = 0; count < kAcceptedAtOnce; ++count) {
    UniqueFd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) {
      if (count == 0 && (errno == EMFILE || errno == ENFILE)) free_descriptor();
      return;
    }
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connections_.size() == kMostHttpConnections) connections_.pop_front();
    connections_.emplace_back(std::move(socket));
  }
}

// Without a free descriptor, accept() fails and the listener stays readable, so the loop would spin.
void HttpServer::free_descriptor() {
  if (connections_.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  } else {
    connections_.pop_front();
  }
}

int HttpServer::milliseconds_to_wait() const {
  if (connections_.empty()) return -1;
  const Clock::time_point first =
      std::ranges::min_element(connections_, {}, &HttpConnection::deadline)->deadline();
  return static_cast<int>(
      std::max<int64_t>(0, std::chrono::ceil<std::chrono::milliseconds>(first - Clock::now()).count()));
}

}  // namespace gpunode
