#include "net/grpc_server.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/format.h"
#include "net/grpc_frame.h"
#include "net/http2.h"

namespace gpunode {
namespace {

constexpr size_t kMostConnections = 16;
constexpr uint32_t kMostStreams = 16;

// grpc-message is percent-encoded.
std::string escape_status_text(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '%';
    escaped += is_plain ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
  return escaped;
}

}  // namespace

class GrpcConnection {
 public:
  GrpcConnection(UniqueFd socket, const GrpcHandler& handler)
      : socket_(std::move(socket)), handler_(&handler) {
    nghttp2_session_callbacks* callbacks = nullptr;
    nghttp2_option* options = nullptr;
    nghttp2_session* session = nullptr;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
      nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
      nghttp2_session_callbacks_set_recv_callback(callbacks, on_receive);
      nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
      nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
      nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
      // Older kubelets send the socket's path as :authority, which HTTP's rules forbid.
      nghttp2_option_set_no_http_messaging(options, 1);
      nghttp2_option_set_no_closed_streams(options, 1);
      if (nghttp2_session_server_new2(&session, callbacks, this, options) == 0) session_.reset(session);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    const nghttp2_settings_entry limit{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, kMostStreams};
    if (session_) nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, &limit, 1);
  }

  [[nodiscard]] pollfd wait() const {
    const bool writes = session_ && nghttp2_session_want_write(session_.get()) != 0;
    return {.fd = socket_.get(), .events = static_cast<short>(writes ? POLLIN | POLLOUT : POLLIN)};
  }

  // Returns false when the connection has ended.
  bool advance() {
    nghttp2_session* session = session_.get();
    return session != nullptr && nghttp2_session_recv(session) == 0 && nghttp2_session_send(session) == 0 &&
           (nghttp2_session_want_read(session) != 0 || nghttp2_session_want_write(session) != 0);
  }

  // To the call with that ticket, or with 0 to every open stream.
  void send(uint64_t ticket, std::string_view message) {
    for (auto& [id, stream] : streams_) {
      if (ticket != 0 ? stream.ticket != ticket : !stream.stays_open) continue;
      stream.next = frame_message(message);
      nghttp2_session_resume_data(session_.get(), id);
    }
  }

  [[nodiscard]] bool has_open_stream() const {
    return std::ranges::any_of(streams_, [](const auto& stream) { return stream.second.stays_open; });
  }

 private:
  struct Stream {
    std::string method, request;
    std::string sending, next;  // framed messages
    size_t sent = 0;
    uint64_t ticket = 0;
    bool stays_open = false;
  };

  static GrpcConnection& self(void* user) { return *static_cast<GrpcConnection*>(user); }

  static ssize_t on_send(nghttp2_session* /*session*/, const uint8_t* bytes, size_t size, int /*flags*/,
                         void* user) {
    return http2::socket_result(::send(self(user).socket_.get(), bytes, size, MSG_NOSIGNAL));
  }

  static ssize_t on_receive(nghttp2_session* /*session*/, uint8_t* bytes, size_t size, int /*flags*/,
                            void* user) {
    return http2::socket_result(::recv(self(user).socket_.get(), bytes, size, 0));
  }

  static int on_header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const uint8_t* name,
                       size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                       void* user) {
    if (frame->hd.type == NGHTTP2_HEADERS &&
        http2::as_text(name, name_size) == ":path")  // NOLINT(*-union-access)
      self(user).streams_[frame->hd.stream_id].method =
          http2::as_text(value, value_size);  // NOLINT(*-union-access)
    return 0;
  }

  static int on_data(nghttp2_session* /*session*/, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                     size_t size, void* user) {
    std::string& request = self(user).streams_[id].request;
    request += http2::as_text(bytes, size);
    return request.size() > kGrpcPrefixSize + kMaxGrpcMessageSize ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
  }

  static int on_frame(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    const nghttp2_frame_hd& head = frame->hd;  // NOLINT(*-union-access): every frame starts with it
    const bool is_request = head.type == NGHTTP2_DATA || head.type == NGHTTP2_HEADERS;
    if (is_request && (head.flags & NGHTTP2_FLAG_END_STREAM) != 0) self(user).answer(head.stream_id);
    return 0;
  }

  static int on_close(nghttp2_session* /*session*/, int32_t id, uint32_t /*code*/, void* user) {
    self(user).streams_.erase(id);
    return 0;
  }

  static ssize_t read_reply(nghttp2_session* session, int32_t id, uint8_t* bytes, size_t room,
                            uint32_t* flags, nghttp2_data_source* /*source*/, void* user) {
    Stream& stream = self(user).streams_[id];
    if (stream.sent == stream.sending.size()) {
      stream.sending = std::exchange(stream.next, {});
      stream.sent = 0;
    }
    if (stream.sending.empty()) return NGHTTP2_ERR_DEFERRED;
    const std::string_view part = std::string_view(stream.sending).substr(stream.sent, room);
    std::ranges::copy(part, bytes);
    stream.sent += part.size();
    if (stream.sent == stream.sending.size() && !stream.stays_open) {
      *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const nghttp2_nv status = http2::header("grpc-status", "0");
      nghttp2_submit_trailer(session, id, &status, 1);
    }
    return static_cast<ssize_t>(part.size());
  }

  void answer(int32_t id) {
    Stream& stream = streams_[id];
    const Result<std::string> request = unframe_message(std::exchange(stream.request, {}));
    const GrpcReply reply =
        request ? (*handler_)(stream.method, *request)
                : GrpcReply{.status = GrpcStatus::invalid_argument, .message = request.error().message};
    const bool failed = reply.status != GrpcStatus::ok;
    const std::string status = std::to_string(static_cast<int>(reply.status));
    const std::string text = failed ? escape_status_text(reply.message) : "";
    // An error is sent as headers, with no body.
    const std::array headers = {http2::header(":status", "200"),
                                http2::header("content-type", "application/grpc"),
                                http2::header("grpc-status", status), http2::header("grpc-message", text)};
    const nghttp2_data_provider body{.read_callback = read_reply};
    if (!failed && reply.ticket == 0) stream.next = frame_message(reply.message);
    stream.ticket = reply.ticket;
    stream.stays_open = reply.stays_open;
    nghttp2_submit_response(session_.get(), id, headers.data(), failed ? headers.size() : 2,
                            failed ? nullptr : &body);
  }

  UniqueFd socket_;
  const GrpcHandler* handler_;
  std::map<int32_t, Stream> streams_;
  http2::Session session_{nullptr, nghttp2_session_del};
};

GrpcServer::GrpcServer(UniqueFd listener, GrpcHandler handler)
    : listener_(std::move(listener)), handler_(std::move(handler)) {}

GrpcServer::~GrpcServer() = default;

void GrpcServer::add_waits(std::vector<pollfd>& waits) const {
  waits.push_back({.fd = listener_.get(), .events = POLLIN});
  for (const GrpcConnection& connection : connections_) waits.push_back(connection.wait());
}

void GrpcServer::advance() {
  if (UniqueFd socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)}) {
    // Evict an idle connection first. The kubelet's has an open stream, so it stays.
    const auto idle = std::ranges::find(connections_, false, &GrpcConnection::has_open_stream);
    if (connections_.size() == kMostConnections)
      connections_.erase(idle != connections_.end() ? idle : connections_.begin());
    connections_.emplace_back(std::move(socket), handler_);
  }
  for (auto at = connections_.begin(); at != connections_.end();)
    at = at->advance() ? std::next(at) : connections_.erase(at);
}

void GrpcServer::publish(std::string_view message) {
  for (GrpcConnection& connection : connections_) connection.send(0, message);
}

void GrpcServer::finish(uint64_t ticket, std::string_view message) {
  for (GrpcConnection& connection : connections_) connection.send(ticket, message);
}

bool GrpcServer::has_open_stream() const {
  return std::ranges::any_of(connections_, &GrpcConnection::has_open_stream);
}

}  // namespace gpunode
