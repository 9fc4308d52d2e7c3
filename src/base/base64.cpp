#include "base/base64.h"

#include <mbedtls/base64.h>

#include <vector>

namespace gpunode {

std::optional<std::string> decode_base64(std::string_view text) {
  const std::vector<unsigned char> encoded(text.begin(), text.end());
  std::vector<unsigned char> bytes(text.size());
  size_t size = 0;
  if (mbedtls_base64_decode(bytes.data(), bytes.size(), &size, encoded.data(), encoded.size()) != 0)
    return std::nullopt;
  bytes.resize(size);
  return std::string(bytes.begin(), bytes.end());
}

}  // namespace gpunode
