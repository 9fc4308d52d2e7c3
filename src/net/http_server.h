#pragma once

#include <list>

#include "net/http_connection.h"

namespace gpunode {

// Serves GET and HEAD in the calling thread. When it is full, a new client takes the place of the one
// that has been quiet for longest, so no number of them can lock a scrape out.
class HttpServer {
 public:
  HttpServer(UniqueFd listener, HttpHandler handler)
      : listener_(std::move(listener)), handler_(std::move(handler)) {}

  // Returns when `interruption` can be read. The connections stay open for the next call.
  void serve_until_readable(int interruption);

 private:
  void accept_some();
  void free_descriptor();
  [[nodiscard]] int milliseconds_to_wait() const;

  UniqueFd listener_;
  HttpHandler handler_;
  std::list<HttpConnection> connections_;  // the most recently active one last
};

}  // namespace gpunode
