#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gpunode {

// The bytes of the first UTF-8 character, or the first byte alone if it starts none. `text` is not empty.
std::string_view first_character(std::string_view text);
// How many terminal columns `text` takes. East Asian characters and most emoji take two.
size_t column_count(std::string_view text);

// The UTF-16 byte order mark that `bytes` start with, or "".
std::string_view utf16_byte_order_mark(std::string_view bytes);
// `bytes` start with a byte order mark, which is dropped. So is a last character that is cut short.
std::string utf16_to_utf8(std::string_view bytes);

}  // namespace gpunode
