#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpunode {

using Strings = std::vector<std::string>;
using Views = std::vector<std::string_view>;

std::string_view trim(std::string_view text, std::string_view blanks = " \t\r\n");
std::string lower(std::string_view text);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
std::string replace_all(std::string_view text, std::string_view old_part, std::string_view new_part);

// Keeps empty parts. The views point into `text`.
Views split(std::string_view text, char separator);
// Drops empty parts. The views point into `text`.
Views words(std::string_view text, std::string_view separators = " \t\r\n");
inline Views lines(std::string_view text) { return words(text, "\r\n"); }
// The parts before and after the first `separator`. Without one, they are all of `text` and "".
std::pair<std::string_view, std::string_view> cut(std::string_view text, std::string_view separator);
// The trimmed value of the first line that reads "key<separator>value".
std::optional<std::string_view> value_of(std::string_view text, std::string_view key, char separator = ':');
Strings owned(const Views& views);
// An argv for exec: pointers into `texts`, and a null pointer at the end.
std::vector<char*> pointers_to(Strings& texts);
std::string join(const Strings& parts, std::string_view separator = ", ");
// "a, b, c and 5 more"
std::string join_some(const Strings& parts, size_t most = 4);
// "1 GPU", "2 GPUs"
std::string count_of(size_t count, std::string_view noun);

bool has(const Strings& list, std::string_view item);
void add_once(Strings& list, std::string item);

// All of `text` must be the number, apart from surrounding white space. Base 16 accepts a leading "0x".
std::optional<int64_t> to_integer(std::string_view text, int base = 10);
std::optional<uint64_t> to_unsigned(std::string_view text, int base = 10);

// Drops a byte order mark, converts UTF-16 that has one to UTF-8, and turns CRLF into LF.
std::string normalize_text(std::string_view bytes);
// Safe on a terminal: control characters, direction overrides and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);
// Invalid UTF-8 becomes U+FFFD, so that writing the text as JSON and reading it back does not change it.
std::string valid_utf8(std::string_view text);
// At most `limit` bytes and an ellipsis, cut between characters.
std::string shorten(std::string_view text, size_t limit);
// One word of a POSIX shell command, quoted only where it has to be.
std::string shell_word(std::string_view text);
// "512 MiB", "45.9 GiB"
std::string format_bytes(uint64_t bytes);
// "40 s", "12 min", "3 h", "9 days"
std::string format_duration(int64_t seconds);
// "2026-03-04 10:01:02 UTC"
std::string format_time(int64_t unix_seconds);
// "2026-03-04T10:01:02Z"
std::string format_rfc3339(int64_t unix_seconds);

}  // namespace gpunode
