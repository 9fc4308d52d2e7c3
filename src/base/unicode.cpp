#include "base/unicode.h"

#include <unistd.h>
#include <utf8.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/format.h"

namespace gpunode {

std::string_view first_character(std::string_view text) {
  constexpr size_t kLongestCharacter = 4;
  text = text.substr(0, kLongestCharacter);
  if (utf8::find_invalid(text.begin(), text.end()) == text.begin()) return text.substr(0, 1);
  const char* end = text.begin();
  utf8::unchecked::next(end);
  return {text.begin(), end};
}

size_t column_count(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text.size();
  // fmt pads to a width in columns, so the padding that it adds tells how many the text takes.
  const size_t padding = fmt::format("{:{}}", text, text.size()).size() - text.size();
  return text.size() - padding;
}

std::string_view utf16_byte_order_mark(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") ? bytes.substr(0, 2) : "";
}

std::string utf16_to_utf8(std::string_view bytes) {
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), 2 * units.size());
  if (units.front() != u'\ufeff') ::swab(bytes.data(), units.data(), 2 * std::ssize(units));
  // The unchecked call accepts damaged text, but would read past a surrogate pair that lacks its second half.
  while (units.back() >= 0xd800 && units.back() <= 0xdbff) units.pop_back();
  std::string out;
  utf8::unchecked::utf16to8(std::next(units.begin()), units.end(), std::back_inserter(out));
  return out;
}

}  // namespace gpunode
