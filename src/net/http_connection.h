#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/unique_fd.h"
#include "base/worker.h"
#include "net/http_parser.h"

namespace gpunode {

// The content is `body` followed by `tail`. `body` is shared, so that a scrape does not copy the page.
struct HttpResponse {
  int status = 200;
  std::shared_ptr<const std::string> body;
  std::string tail;
};
using HttpHandler = std::function<HttpResponse(std::string_view path)>;

// The server's side of one connection. It never blocks, and takes bounded memory and time.
class HttpConnection {
 public:
  explicit HttpConnection(UniqueFd socket);

  // Reads and writes as far as it can without blocking. Returns false when the connection has ended.
  bool advance(const HttpHandler& handler);

  [[nodiscard]] int socket() const { return socket_.get(); }
  // Also true while a pipelined request is waiting, so that poll() returns and it gets parsed.
  [[nodiscard]] bool wants_to_write() const { return !head_.empty() || !unparsed_.empty(); }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }

 private:
  bool receive();
  void parse(const HttpHandler& handler);
  void respond(HttpResponse response, bool keep_alive);
  bool send();

  UniqueFd socket_;
  Clock::time_point deadline_;
  HttpParser parser_{HttpParser::Kind::request};
  std::string unparsed_;
  size_t request_size_ = 0;

  std::string head_;  // empty unless a response is under way
  HttpResponse response_;
  size_t sent_ = 0;
  bool keep_alive_ = true;
};

}  // namespace gpunode
