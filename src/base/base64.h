#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace gpunode {

// Decodes padded base64, which may be split into lines. Returns nothing for any other text.
std::optional<std::string> decode_base64(std::string_view text);

}  // namespace gpunode
