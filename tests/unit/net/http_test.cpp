#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "support/http_exchange.h"

namespace gpunode {
namespace {

using HttpCases = std::vector<std::pair<std::string, std::string>>;

// The status line of each response, and the body of those that succeeded.
std::string summary_of_responses(const std::string& responses) {
  Strings parts;
  for (std::string_view rest = cut(responses, "HTTP/1.1 ").second; !rest.empty();) {
    const auto [response, next] = cut(rest, "HTTP/1.1 ");
    const std::string_view body = response.starts_with("200") ? cut(response, "\r\n\r\n").second : "";
    parts.emplace_back(trim(fmt::format("{} {}", cut(response, "\r\n").first, body)));
    rest = next;
  }
  return join(parts);
}

TEST(HttpServer, AnswersTheSameHoweverARequestIsSplit) {
  const std::string next = "GET /next HTTP/1.1\r\n\r\n";
  for (const auto& [requests, wanted] : HttpCases{
           {"GET /a?b=/c HTTP/1.1\r\n\r\n" + next, "200 OK /a, 200 OK /next"},
           {"HEAD /a HTTP/1.1\r\n\r\n" + next, "200 OK, 200 OK /next"},
           {"GET /a HTTP/1.0\r\n\r\n" + next, "200 OK /a"},
           {"GET /a HTTP/1.1\r\nConnection: close\r\n\r\n" + next, "200 OK /a"},
           {"GET /a HTTP/1.1\nHost: b\n\n" + next, "200 OK /a, 200 OK /next"},
           {"GET http://host:9400/a?b HTTP/1.1\r\n\r\n", "200 OK /a"},
           {"GET /a HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + next,
            "200 OK /a, 200 OK /next"},
           {"GET /a HTTP/1.1\r\nContent-Length: 22\r\n\r\n" + next, "200 OK /a"},
           {"POST /a HTTP/1.1\r\n\r\n" + next, "405 Method Not Allowed"},
           {"GET /a HTTP/1.1\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + next,
            "400 Bad Request"},
           {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "400 Bad Request"},
           {"GET /" + std::string(17000, 'a'), "431 Request Header Fields Too Large"},
       }) {
    for (const size_t step : {1UL, 7UL, 4096UL})
      EXPECT_EQ(summary_of_responses(serve_requests(requests, step)), wanted) << shorten(requests, 100);
  }
}

std::string summary_of_reply(const Result<HttpMessage>& reply) {
  if (!reply) return std::string(cut(reply.error().message, ":").first);
  return fmt::format("{} {} {}", reply->status, reply->body, reply->keeps_alive ? "open" : "closed");
}

TEST(HttpClient, ReadsTheSameHoweverAResponseIsSplit) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  for (const auto& [bytes, wanted] : HttpCases{
           {"HTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\n{}", "404 {} open"},
           {ok + "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n", "200 {} open"},
           {ok + "Connection: close\r\nContent-Length: 2\r\n\r\n{}", "200 {} closed"},
           {ok + "\r\n{}", "200 {} closed"},
           {ok + "Content-Length: 3\r\n\r\n{}", "it closed the connection"},
           {ok + "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", "it closed the connection"},
           {"", "it closed the connection"},
           {"SSH-2.0-OpenSSH\r\n", "its reply is not HTTP"},
           {ok + "Endless: " + std::string(2000, 'a'), "its reply is larger than 1 KiB"},
       }) {
    for (const size_t step : {1UL, 7UL, 4096UL})
      EXPECT_EQ(summary_of_reply(receive_response(bytes, step, 1024)), wanted) << shorten(bytes, 100);
  }
}

TEST(HttpClient, DoesNotReuseAConnectionWithBytesLeftOver) {
  EXPECT_EQ(summary_of_reply(receive_response("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}more", 4096)),
            "200 {} closed");
}

}  // namespace
}  // namespace gpunode
