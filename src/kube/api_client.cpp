#include "kube/api_client.h"

#include <cerrno>
#include <utility>

#include "base/build_version.h"
#include "base/documents.h"
#include "base/format.h"
#include "net/http_parser.h"

namespace gpunode {
namespace {

constexpr size_t kMaxReplySize = size_t{8} << 20U;

Result<Tree> object_in(const HttpMessage& reply) {
  Result<Tree> object = parse_json(reply.body);
  if (reply.status / 100 == 2) return object;
  const int code = reply.status == 404                                                 ? ENOENT
                   : reply.status == 409                                               ? EEXIST
                   : reply.status == 401 || reply.status == 429 || reply.status >= 500 ? EIO
                                                                                       : EINVAL;
  return fail(fmt::format("status {}: {}", reply.status,
                          shorten(object ? (*object)["message"].text() : trim(reply.body), 400)),
              code);
}

}  // namespace

std::string ApiClient::address() const {
  return contains(access_.host, ":") ? fmt::format("[{}]:{}", access_.host, access_.port)
                                     : fmt::format("{}:{}", access_.host, access_.port);
}

Result<Tree> ApiClient::exchange(std::string_view method, std::string_view path, std::string_view type,
                                 const Tree& body) {
  std::string request =
      fmt::format("{} {}{} HTTP/1.1\r\nHost: {}\r\nUser-Agent: gpunode/{}\r\nAccept: application/json\r\n",
                  method, access_.path_prefix, path, address(), build_version());
  if (!access_.token.empty()) request += fmt::format("Authorization: Bearer {}\r\n", access_.token);
  const std::string text = type.empty() ? "" : to_json(body, JsonStyle::one_line);
  if (!type.empty()) request += fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", type, text.size());
  request += "\r\n" + text;

  Result<TlsConnection> connection = connection_ ? std::move(*connection_) : TlsConnection::open(access_);
  connection_.reset();
  const auto read_reply = [&] {
    return read_http_response([&] { return connection->receive(); }, kMaxReplySize);
  };
  const Result<HttpMessage> reply =
      connection ? connection->send(request).and_then(read_reply) : fail(connection.error());
  if (reply && reply->keeps_alive) connection_ = std::move(*connection);
  const Result<Tree> object = reply ? object_in(*reply) : fail(reply.error().message, EIO);
  if (object) return *object;
  return fail(fmt::format("{} https://{}{}: {}", method, address(), path, object.error().message),
              object.error().code);
}

bool is_object_name(std::string_view name) {
  constexpr size_t kLongest = 253;
  return !name.empty() && name.size() <= kLongest && trim(name, ".-") == name &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos;
}

}  // namespace gpunode
