#include "net/http_connection.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

constexpr size_t kMaxRequestSize = 16384;
// Each timeout covers a whole step, so a client cannot extend it by sending or reading slowly.
constexpr std::chrono::seconds kRequestTimeout{10};
constexpr std::chrono::seconds kResponseTimeout{30};
constexpr std::chrono::seconds kIdleTimeout{120};

// The target is "/path?query", or "http://host/path?query" from a client that is set up for a proxy.
std::string_view path_in(std::string_view target) {
  target = target.substr(0, target.find_first_of("?#"));
  if (target.starts_with('/')) return target;
  target = cut(target, "://").second;
  return target.substr(std::min(target.find('/'), target.size()));
}

// llhttp knows only names such as NOT_FOUND. The phrase is optional.
std::string_view reason_phrase(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 400:
      return "Bad Request";
    case 404:
      return "Not Found";
    case 405:
      return "Method Not Allowed";
    case 431:
      return "Request Header Fields Too Large";
    case 503:
      return "Service Unavailable";
    default:
      return "";
  }
}

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

HttpConnection::HttpConnection(UniqueFd socket)
    : socket_(std::move(socket)), deadline_(Clock::now() + kRequestTimeout) {}

bool HttpConnection::advance(const HttpHandler& handler) {
  if (!wants_to_write() && !receive()) return false;
  if (head_.empty() && !unparsed_.empty()) parse(handler);
  return head_.empty() || send();
}

bool HttpConnection::receive() {
  std::array<char, 4096> chunk{};
  const ssize_t count = ::recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (count <= 0) return count < 0 && must_wait();
  // After the last response, discard input. Closing with unread bytes sends a reset, which can lose the
  // response.
  if (keep_alive_) unparsed_.assign(chunk.data(), static_cast<size_t>(count));
  return true;
}

void HttpConnection::parse(const HttpHandler& handler) {
  if (request_size_ == 0) deadline_ = Clock::now() + kRequestTimeout;
  const Result<size_t> used = parser_.feed(unparsed_);
  if (!used) return respond({.status = 400, .tail = "This is not an HTTP request.\n"}, false);
  unparsed_.erase(0, *used);
  request_size_ += *used;
  if (request_size_ > kMaxRequestSize)
    return respond({.status = 431, .tail = "The request is too large.\n"}, false);
  const HttpMessage& request = parser_.message();
  if (!request.is_complete) return;
  if (request.method != "GET" && request.method != "HEAD")
    return respond({.status = 405, .tail = "Use GET.\n"}, false);
  respond(handler(path_in(request.target)), request.keeps_alive);
}

void HttpConnection::respond(HttpResponse response, bool keep_alive) {
  head_ = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Allow: GET, HEAD\r\nConnection: {}\r\n\r\n",
      response.status, reason_phrase(response.status),
      (response.body ? response.body->size() : 0) + response.tail.size(),
      keep_alive ? "keep-alive" : "close");
  response_ = parser_.message().method == "HEAD" ? HttpResponse() : std::move(response);
  sent_ = request_size_ = 0;
  keep_alive_ = keep_alive;
  deadline_ = Clock::now() + kResponseTimeout;
  if (!keep_alive) unparsed_.clear();
  parser_ = HttpParser(HttpParser::Kind::request);
}

bool HttpConnection::send() {
  std::array<iovec, 3> parts{};
  msghdr message{.msg_iov = parts.data()};
  size_t to_skip = sent_;
  size_t unsent = 0;
  for (std::string_view part :
       Views{head_, response_.body ? std::string_view(*response_.body) : "", response_.tail}) {
    const size_t skipped = std::min(to_skip, part.size());
    part.remove_prefix(skipped);
    to_skip -= skipped;
    unsent += part.size();
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): sendmsg only reads
    parts.at(message.msg_iovlen++) = {.iov_base = const_cast<char*>(part.data()), .iov_len = part.size()};
  }
  const ssize_t count = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
  if (count < 0) return must_wait();
  sent_ += static_cast<size_t>(count);
  if (std::cmp_less(count, unsent)) return true;
  head_.clear();
  response_ = {};
  deadline_ = Clock::now() + (keep_alive_ ? kIdleTimeout : kRequestTimeout);
  if (!keep_alive_) ::shutdown(socket_.get(), SHUT_WR);
  return true;
}

}  // namespace gpunode
