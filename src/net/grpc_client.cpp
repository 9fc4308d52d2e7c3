#include "net/grpc_client.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/format.h"
#include "net/grpc_frame.h"
#include "net/http2.h"

namespace gpunode {
namespace {

struct Call {
  int socket = -1;
  std::string unsent, received;
  std::string http_status, grpc_status, grpc_message;
  std::optional<uint32_t> closed_with;  // an HTTP/2 error code
};

using http2::as_text;
using http2::header;
using http2::socket_result;

Call& call_of(void* user) { return *static_cast<Call*>(user); }

ssize_t on_send(nghttp2_session* /*session*/, const uint8_t* bytes, size_t size, int /*flags*/, void* user) {
  return socket_result(::send(call_of(user).socket, bytes, size, MSG_NOSIGNAL));
}

ssize_t on_receive(nghttp2_session* /*session*/, uint8_t* bytes, size_t size, int /*flags*/, void* user) {
  if (call_of(user).closed_with) return NGHTTP2_ERR_WOULDBLOCK;  // the peer may hang up now
  return socket_result(::recv(call_of(user).socket, bytes, size, 0));
}

int on_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/, const uint8_t* name,
              size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/, void* user) {
  const std::string_view key = as_text(name, name_size);
  if (key == ":status") call_of(user).http_status = as_text(value, value_size);
  if (key == "grpc-status") call_of(user).grpc_status = as_text(value, value_size);
  if (key == "grpc-message") call_of(user).grpc_message = as_text(value, value_size);
  return 0;
}

bool is_too_large(const Call& call) { return call.received.size() > kGrpcPrefixSize + kMaxGrpcMessageSize; }

int on_data(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t /*stream*/, const uint8_t* bytes,
            size_t size, void* user) {
  call_of(user).received += as_text(bytes, size);
  return is_too_large(call_of(user)) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

int on_close(nghttp2_session* /*session*/, int32_t /*stream*/, uint32_t code, void* user) {
  call_of(user).closed_with = code;
  return 0;
}

ssize_t read_request(nghttp2_session* /*session*/, int32_t /*stream*/, uint8_t* bytes, size_t room,
                     uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
  std::string& unsent = call_of(user).unsent;
  const size_t size = std::min(room, unsent.size());
  std::copy_n(unsent.begin(), size, bytes);
  unsent.erase(0, size);
  if (unsent.empty()) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return static_cast<ssize_t>(size);
}

http2::Session open_session(Call& call) {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_session* session = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) == 0) {
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_recv_callback(callbacks, on_receive);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    if (nghttp2_session_client_new(&session, callbacks, &call) != 0) session = nullptr;
    nghttp2_session_callbacks_del(callbacks);
  }
  return {session, nghttp2_session_del};
}

bool submit(nghttp2_session* session, std::string_view method) {
  const std::array headers = {header(":method", "POST"),
                              header(":scheme", "http"),
                              header(":path", method),
                              header(":authority", "localhost"),
                              header("content-type", "application/grpc"),
                              header("te", "trailers")};
  const nghttp2_data_provider body{.read_callback = read_request};
  return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, nullptr, 0) == 0 &&
         nghttp2_submit_request(session, nullptr, headers.data(), headers.size(), &body, nullptr) > 0;
}

Result<void> exchange(nghttp2_session* session, const Call& call, Clock::time_point deadline) {
  while (!call.closed_with) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (left <= 0) return fail("no reply in time", ETIMEDOUT);
    const bool writes = nghttp2_session_want_write(session) != 0;
    if (!writes && nghttp2_session_want_read(session) == 0) return fail("the peer does not speak gRPC");
    pollfd wanted{.fd = call.socket, .events = static_cast<short>(writes ? POLLIN | POLLOUT : POLLIN)};
    ::poll(&wanted, 1, static_cast<int>(std::min<int64_t>(left, 60'000)));
    int error = nghttp2_session_send(session);
    if (error == 0) error = nghttp2_session_recv(session);
    if (is_too_large(call))
      return fail("the reply is larger than " + format_bytes(kMaxGrpcMessageSize), EFBIG);
    if (error == NGHTTP2_ERR_CALLBACK_FAILURE) return fail_errno("the connection broke", ECONNRESET);
    if (error != 0) return fail(fmt::format("the connection broke: {}", nghttp2_strerror(error)), EIO);
  }
  return {};
}

Result<std::string> reply_of(const Call& call) {
  if (call.grpc_status == "0") return unframe_message(call.received);
  if (!call.grpc_status.empty())
    return fail(fmt::format("gRPC status {}: {}", call.grpc_status, shorten(call.grpc_message, 200)), EIO);
  if (call.http_status.empty() || call.http_status == "200")
    return fail(fmt::format("the call ended without a status: {}",
                            nghttp2_http2_strerror(call.closed_with.value_or(0))),
                EIO);
  return fail("HTTP status " + call.http_status, EIO);
}

}  // namespace

Result<std::string> call_grpc(const UniqueFd& socket, std::string_view method, std::string_view request,
                              Clock::time_point deadline) {
  Call call{.socket = socket.get(), .unsent = frame_message(request)};
  const http2::Session session = open_session(call);
  if (!session || !submit(session.get(), method)) return fail_errno("cannot start a call", ENOMEM);
  return exchange(session.get(), call, deadline).and_then([&] { return reply_of(call); });
}

}  // namespace gpunode
