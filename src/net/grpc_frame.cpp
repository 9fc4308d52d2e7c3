#include "net/grpc_frame.h"

#include "base/format.h"

namespace gpunode {

std::string frame_message(std::string_view message) {
  std::string bytes(1, '\0');
  for (const unsigned shift : {24U, 16U, 8U, 0U}) bytes += static_cast<char>(message.size() >> shift);
  return bytes.append(message);
}

Result<std::string> unframe_message(std::string_view bytes) {
  if (bytes.size() < kGrpcPrefixSize) return fail("no message came");
  if (bytes.front() != '\0') return fail("the message is compressed, which was not asked for");
  size_t length = 0;
  for (const char byte : bytes.substr(1, kGrpcPrefixSize - 1))
    length = length << 8U | static_cast<unsigned char>(byte);
  bytes.remove_prefix(kGrpcPrefixSize);
  if (length != bytes.size())
    return fail(fmt::format("the message announces {} bytes and holds {}", length, bytes.size()));
  return std::string(bytes);
}

}  // namespace gpunode
