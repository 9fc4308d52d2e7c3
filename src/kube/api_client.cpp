#include "kube/api_client.h"

#include <http_parser.h>

#include "base/build_version.h"
#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kMaxReplySize = size_t{8} << 20U;

struct ApiReply {
  unsigned status = 0;
  std::string body;
  bool is_whole = false, keeps_alive = false;
};

Result<ApiReply> read_api_reply(TlsConnection& connection) {
  ApiReply reply;
  http_parser parser{};
  http_parser_init(&parser, HTTP_RESPONSE);
  parser.data = &reply;
  http_parser_settings steps{};
  steps.on_body = [](http_parser* at, const char* bytes, size_t size) {
    static_cast<ApiReply*>(at->data)->body.append(bytes, size);
    return 0;
  };
  steps.on_message_complete = [](http_parser* at) {
    auto* whole = static_cast<ApiReply*>(at->data);
    whole->is_whole = true;
    whole->status = at->status_code;
    whole->keeps_alive = http_should_keep_alive(at) != 0;
    return 0;
  };
  while (!reply.is_whole) {
    const Result<std::string> bytes = connection.receive();
    if (!bytes) return fail(bytes.error());
    if (http_parser_execute(&parser, &steps, bytes->data(), bytes->size()) != bytes->size())
      return fail("its reply is not HTTP", EIO);
    if (bytes->empty() && !reply.is_whole) return fail("it closed the connection", EIO);
    if (reply.body.size() > kMaxReplySize)
      return fail("its reply is larger than " + format_bytes(kMaxReplySize), EFBIG);
  }
  return reply;
}

Result<Tree> object_in(const ApiReply& reply) {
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
  const Result<ApiReply> reply =
      connection ? connection->send(request).and_then([&] { return read_api_reply(*connection); })
                 : fail(connection.error());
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
