#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>

#include "net/http_connection.h"
#include "net/http_parser.h"

namespace gpunode {

// What the server sends for `requests`, which arrive `step` bytes at a time. The body of a page is its path.
inline std::string serve_requests(std::string_view requests, size_t step) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) std::abort();
  const UniqueFd client(ends[0]);
  HttpConnection server{UniqueFd(ends[1])};
  const HttpHandler handler = [](std::string_view path) { return HttpResponse{.tail = std::string(path)}; };
  std::string responses;
  for (size_t at = 0; at < requests.size(); at += step) {
    const std::string_view piece = requests.substr(at, step);
    ::send(client.get(), piece.data(), piece.size(), MSG_NOSIGNAL);
    do {
      if (!server.advance(handler)) return responses;
      std::array<char, 32768> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init): recv() fills it
      const ssize_t count = ::recv(client.get(), chunk.data(), chunk.size(), 0);
      responses.append(chunk.data(), static_cast<size_t>(std::max<ssize_t>(count, 0)));
    } while (server.wants_to_write());
  }
  return responses;
}

// What the client reads from `bytes`, which arrive `step` at a time. Then the server closes the connection.
inline Result<HttpMessage> receive_response(std::string_view bytes, size_t step, size_t limit = 1U << 20U) {
  const auto receive = [&]() -> Result<std::string> {
    std::string piece(bytes.substr(0, step));
    bytes.remove_prefix(piece.size());
    return piece;
  };
  return read_http_response(receive, limit);
}

}  // namespace gpunode
