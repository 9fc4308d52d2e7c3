#pragma once

#include <optional>
#include <string_view>

#include "base/tree.h"

namespace gpunode {

// Whether JSON writes this byte of a text as it is.
constexpr auto is_plain_in_json = [](char byte) {
  return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
};

// A fast path for parse_json(). It reads what workers and engines usually write: valid JSON whose text is
// ASCII, without \u escapes, and whose numbers are whole. For anything else it gives nothing, and the library
// reads the document or words the error.
std::optional<Tree> parse_plain_json(std::string_view text);

}  // namespace gpunode
