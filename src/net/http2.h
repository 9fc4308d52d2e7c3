#pragma once

#include <nghttp2/nghttp2.h>

#include <cerrno>
#include <memory>
#include <string_view>

// What the gRPC client and server share of nghttp2.
namespace gpunode::http2 {

using Session = std::unique_ptr<nghttp2_session, decltype(&nghttp2_session_del)>;

// NOLINTBEGIN(cppcoreguidelines-pro-type-reinterpret-cast,cppcoreguidelines-pro-type-const-cast): its bytes
inline std::string_view as_text(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

inline nghttp2_nv header(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}
// NOLINTEND(cppcoreguidelines-pro-type-reinterpret-cast,cppcoreguidelines-pro-type-const-cast)

// What a callback returns after send() or recv().
inline ssize_t socket_result(ssize_t count) {
  if (count > 0) return count;
  if (count == 0) return NGHTTP2_ERR_EOF;
  return errno == EAGAIN || errno == EINTR ? NGHTTP2_ERR_WOULDBLOCK : NGHTTP2_ERR_CALLBACK_FAILURE;
}

}  // namespace gpunode::http2
