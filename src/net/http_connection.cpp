#include "net/http_connection.h"

#include <sys/socket.h>

#include <array>
#include <utility>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kMaxRequestSize = 16384;
// Each is for the whole step, so trickling bytes gains a client nothing.
constexpr std::chrono::seconds kTimeToAsk{10};
constexpr std::chrono::seconds kTimeToListen{30};
constexpr std::chrono::seconds kTimeBetweenRequests{120};

int on_target(http_parser* parser, const char* text, size_t size) {
  static_cast<std::string*>(parser->data)->append(text, size);
  return 0;
}

int on_complete(http_parser* parser) {
  http_parser_pause(parser, 1);
  return 0;
}

constexpr http_parser_settings kCallbacks{.on_url = on_target, .on_message_complete = on_complete};

std::string_view path_in(std::string_view target) {
  http_parser_url url{};
  if (http_parser_parse_url(target.data(), target.size(), 0, &url) != 0) return {};
  return target.substr(url.field_data[UF_PATH].off, url.field_data[UF_PATH].len);
}

bool must_wait() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

HttpConnection::HttpConnection(UniqueFd socket)
    : socket_(std::move(socket)), deadline_(Clock::now() + kTimeToAsk) {
  http_parser_init(&parser_, HTTP_REQUEST);
}

bool HttpConnection::advance(const HttpHandler& handler) {
  if (!wants_to_write() && !receive()) return false;
  if (head_.empty() && !unparsed_.empty()) parse(handler);
  return head_.empty() || send();
}

bool HttpConnection::receive() {
  std::array<char, 4096> chunk{};
  const ssize_t count = ::recv(socket_.get(), chunk.data(), chunk.size(), 0);
  if (count <= 0) return count < 0 && must_wait();
  // After the last response, input is only drained: closing on unread bytes would reset it away.
  if (keep_alive_) unparsed_.assign(chunk.data(), static_cast<size_t>(count));
  return true;
}

void HttpConnection::parse(const HttpHandler& handler) {
  if (request_size_ == 0) deadline_ = Clock::now() + kTimeToAsk;
  parser_.data = &target_;
  const size_t used = http_parser_execute(&parser_, &kCallbacks, unparsed_.data(), unparsed_.size());
  unparsed_.erase(0, used);
  request_size_ += used;
  const bool is_unfinished = parser_.http_errno == HPE_OK && unparsed_.empty();
  if (is_unfinished && request_size_ <= kMaxRequestSize) return;
  if (request_size_ > kMaxRequestSize) {
    respond({.status = 431, .tail = "The request is too large.\n"}, false);
  } else if (parser_.http_errno != HPE_PAUSED) {
    respond({.status = 400, .tail = "This is not an HTTP request.\n"}, false);
  } else if (parser_.method != HTTP_GET && parser_.method != HTTP_HEAD) {
    respond({.status = 405, .tail = "Use GET.\n"}, false);
  } else {
    respond(handler(path_in(target_)), http_should_keep_alive(&parser_) != 0);
  }
}

void HttpConnection::respond(HttpResponse response, bool keep_alive) {
  head_ = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Allow: GET, HEAD\r\nConnection: {}\r\n\r\n",
      response.status, http_status_str(static_cast<http_status>(response.status)),
      (response.body ? response.body->size() : 0) + response.tail.size(),
      keep_alive ? "keep-alive" : "close");
  response_ = parser_.method == HTTP_HEAD ? HttpResponse() : std::move(response);
  sent_ = request_size_ = 0;
  keep_alive_ = keep_alive;
  deadline_ = Clock::now() + kTimeToListen;
  target_.clear();
  if (!keep_alive) unparsed_.clear();
  http_parser_init(&parser_, HTTP_REQUEST);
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
  deadline_ = Clock::now() + (keep_alive_ ? kTimeBetweenRequests : kTimeToAsk);
  if (!keep_alive_) ::shutdown(socket_.get(), SHUT_WR);
  return true;
}

}  // namespace gpunode
