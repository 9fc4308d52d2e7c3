#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/result.h"

namespace gpunode {

struct HttpMessage {
  std::string method, target;  // of a request
  int status = 0;              // of a response
  std::string body;
  bool keeps_alive = false;
  bool is_complete = false;
};

// Parses one HTTP/1 message with llhttp. It has no size limit, so the caller must count what it feeds.
class HttpParser {
 public:
  enum class Kind : uint8_t { request, response };

  explicit HttpParser(Kind kind);
  HttpParser(const HttpParser&) = delete;
  HttpParser(HttpParser&& other) noexcept;
  HttpParser& operator=(const HttpParser&) = delete;
  HttpParser& operator=(HttpParser&& other) noexcept;
  ~HttpParser();

  // Returns how many bytes it used: all of them, unless the message ends earlier. Empty `bytes` mean that the
  // peer has closed the connection, which ends a response that announced no length.
  [[nodiscard]] Result<size_t> feed(std::string_view bytes);
  [[nodiscard]] HttpMessage& message();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Gets the body of a successful response as it arrives, and erases what it has used. The limit then applies
// to the rest.
using BodyConsumer = std::function<Result<void>(std::string& body)>;

// Reads one response of at most `limit` bytes, headers included. `receive` returns "" once the server has
// closed the connection.
[[nodiscard]] Result<HttpMessage> read_http_response(const std::function<Result<std::string>()>& receive,
                                                     size_t limit, const BodyConsumer& consume = nullptr);

}  // namespace gpunode
