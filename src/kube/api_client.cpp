#include "kube/api_client.h"

#include <cctype>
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
  std::string message(object ? (*object)["message"].text() : trim(reply.body));
  // Only the cause names the budget that refuses an eviction.
  const Tree details = object ? (*object)["details"] : Tree();
  for (const Tree& cause : details["causes"].items()) {
    if (!contains(message, cause["message"].text())) message += " " + cause["message"].text();
  }
  return fail(fmt::format("status {}: {}", reply.status, shorten(message, 400)), code);
}

}  // namespace

std::string ApiClient::address() const {
  return contains(access_.host, ":") ? fmt::format("[{}]:{}", access_.host, access_.port)
                                     : fmt::format("{}:{}", access_.host, access_.port);
}

Result<Tree> ApiClient::exchange(std::string_view method, std::string_view path, std::string_view type,
                                 const Tree& body, const BodyConsumer& consume) {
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
    return read_http_response([&] { return connection->receive(); }, kMaxReplySize, consume);
  };
  const Result<HttpMessage> reply =
      connection ? connection->send(request).and_then(read_reply) : fail(connection.error());
  if (reply && reply->keeps_alive) connection_ = std::move(*connection);
  if (reply && consume && reply->status == 200) return Tree();
  Result<Tree> object = reply ? object_in(*reply) : fail(reply.error().message, EIO);
  if (object) return object;
  return fail(
      fmt::format("{} https://{}{}: {}", method, address(), cut(path, "?").first, object.error().message),
      object.error().code);
}

Result<std::string> ApiClient::list(std::string_view path, std::string_view query,
                                    const std::function<void(const Tree&)>& take) {
  for (std::string next;;) {
    const Result<Tree> page = get(fmt::format("{}?limit=50&{}{}", path, query, next));
    if (!page) return fail(page.error());
    if (page->find("items") == nullptr)
      return fail(fmt::format("GET {}: the reply is not a list", path), EIO);
    for (const Tree& item : (*page)["items"].items()) take(item);
    const Tree& metadata = (*page)["metadata"];
    if (metadata["continue"].text().empty()) return metadata["resourceVersion"].text();
    next = "&" + query_parameter("continue", metadata["continue"].text());
  }
}

Result<void> ApiClient::watch(std::string_view path, std::string_view query,
                              const std::function<void(const std::string&, const Tree&)>& take) {
  const auto take_lines = [&](std::string& body) -> Result<void> {
    const size_t end = body.rfind('\n') + 1;
    for (const std::string_view line : lines(std::string_view(body).substr(0, end))) {
      const Result<Tree> event = parse_json(line);
      if (!event) return fail(event.error());
      if ((*event)["type"].text() == "ERROR") return fail((*event)["object"]["message"].text());
      take((*event)["type"].text(), (*event)["object"]);
    }
    body.erase(0, end);
    return {};
  };
  return exchange("GET", fmt::format("{}?watch=true&{}", path, query), "", {}, take_lines)
      .map([](const Tree&) {});
}

std::string query_parameter(std::string_view name, std::string_view value) {
  std::string text = fmt::format("{}=", name);
  for (const char letter : value) {
    const auto byte = static_cast<unsigned char>(letter);
    text += std::isalnum(byte) != 0 ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return text;
}

bool is_object_name(std::string_view name) {
  constexpr size_t kLongest = 253;
  return !name.empty() && name.size() <= kLongest && trim(name, ".-") == name &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.-") == std::string_view::npos;
}

}  // namespace gpunode
