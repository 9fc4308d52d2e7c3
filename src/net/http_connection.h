#pragma once

#include <http_parser.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/unique_fd.h"
#include "base/worker.h"

namespace gpunode {

// Its text is `body` and then `tail`. The first is shared, so that no scrape copies the page.
struct HttpResponse {
  int status = 200;
  std::shared_ptr<const std::string> body;
  std::string tail;
};
using HttpHandler = std::function<HttpResponse(std::string_view path)>;

// One client. It never blocks, and takes bounded memory and time.
class HttpConnection {
 public:
  explicit HttpConnection(UniqueFd socket);

  // Does what can be done now. Returns false when the connection is over.
  bool advance(const HttpHandler& handler);

  [[nodiscard]] int socket() const { return socket_.get(); }
  // A pipelined request also waits its turn this way.
  [[nodiscard]] bool wants_to_write() const { return !head_.empty() || !unparsed_.empty(); }
  [[nodiscard]] Clock::time_point deadline() const { return deadline_; }

 private:
  bool receive();
  void parse(const HttpHandler& handler);
  void respond(HttpResponse response, bool keep_alive);
  bool send();

  UniqueFd socket_;
  Clock::time_point deadline_;
  http_parser parser_{};
  std::string unparsed_, target_;
  size_t request_size_ = 0;

  std::string head_;  // empty unless a response is under way
  HttpResponse response_;
  size_t sent_ = 0;
  bool keep_alive_ = true;
};

}  // namespace gpunode
