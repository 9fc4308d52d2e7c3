#include "net/http_parser.h"

#include <llhttp.h>

#include <cerrno>
#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

template <std::string HttpMessage::*Field>
int append_to(llhttp_t* parser, const char* bytes, size_t size) {
  (static_cast<HttpMessage*>(parser->data)->*Field).append(bytes, size);
  return HPE_OK;
}

int complete_headers(llhttp_t* parser) {
  static_cast<HttpMessage*>(parser->data)->status = llhttp_get_status_code(parser);
  return HPE_OK;
}

// Pausing leaves the bytes of the next message unparsed.
int complete_message(llhttp_t* parser) {
  HttpMessage& message = *static_cast<HttpMessage*>(parser->data);
  message.keeps_alive = llhttp_should_keep_alive(parser) != 0;
  message.is_complete = true;
  return HPE_PAUSED;
}

constexpr llhttp_settings_t kHttpCallbacks{.on_url = append_to<&HttpMessage::target>,
                                           .on_method = append_to<&HttpMessage::method>,
                                           .on_headers_complete = complete_headers,
                                           .on_body = append_to<&HttpMessage::body>,
                                           .on_message_complete = complete_message};

}  // namespace

struct HttpParser::State {
  llhttp_t parser{};
  HttpMessage message;
};

HttpParser::HttpParser(Kind kind) : state_(std::make_unique<State>()) {
  llhttp_init(&state_->parser, kind == Kind::request ? HTTP_REQUEST : HTTP_RESPONSE, &kHttpCallbacks);
  // A request that is typed into nc, or sent by a shell script, ends its lines with LF alone.
  // llhttp takes that for the first line only with both settings.
  llhttp_set_lenient_optional_cr_before_lf(&state_->parser, kind == Kind::request ? 1 : 0);
  llhttp_set_lenient_optional_lf_after_cr(&state_->parser, kind == Kind::request ? 1 : 0);
  state_->parser.data = &state_->message;
}

HttpParser::HttpParser(HttpParser&&) noexcept = default;
HttpParser& HttpParser::operator=(HttpParser&&) noexcept = default;
HttpParser::~HttpParser() = default;

HttpMessage& HttpParser::message() { return state_->message; }

Result<size_t> HttpParser::feed(std::string_view bytes) {
  llhttp_t* const parser = &state_->parser;
  if (bytes.empty()) {
    llhttp_finish(parser);
    if (!message().is_complete) return fail("it closed the connection", ECONNRESET);
    return 0;
  }
  const llhttp_errno_t code = llhttp_execute(parser, bytes.data(), bytes.size());
  if (code == HPE_OK) return bytes.size();
  if (!message().is_complete) return fail(llhttp_get_error_reason(parser), EBADMSG);
  return static_cast<size_t>(llhttp_get_error_pos(parser) - bytes.data());
}

Result<HttpMessage> read_http_response(const std::function<Result<std::string>()>& receive, size_t limit,
                                       const BodyConsumer& consume) {
  HttpParser parser(HttpParser::Kind::response);
  for (size_t total = 0; !parser.message().is_complete;) {
    const Result<std::string> bytes = receive();
    if (!bytes) return fail(bytes.error());
    total += bytes->size();
    if (total > limit) return fail("its reply is larger than " + format_bytes(limit), EFBIG);
    const Result<size_t> used = parser.feed(*bytes);
    if (!used) return fail((bytes->empty() ? "" : "its reply is not HTTP: ") + used.error().message, EIO);
    // A server that sends more than it was asked for cannot be trusted with another request.
    if (*used < bytes->size()) parser.message().keeps_alive = false;
    if (!consume || parser.message().status != 200) continue;
    const size_t size = parser.message().body.size();
    if (const Result<void> taken = consume(parser.message().body); !taken) return fail(taken.error());
    if (parser.message().body.size() < size) total = parser.message().body.size();
  }
  return std::move(parser.message());
}

}  // namespace gpunode
