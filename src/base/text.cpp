#include "base/text.h"

#include <utf8.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>

#include "base/format.h"
#include "base/unicode.h"

namespace gpunode {
namespace {

constexpr auto kNowhere = std::string_view::npos;

template <class Number>
std::optional<Number> to_number(std::string_view text, int base) {
  text = trim(text);
  if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return number;
}

bool controls_terminal(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool direction = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return control || direction;
}

void append_escaped(std::string& out, std::string_view bytes) {
  for (const char byte : bytes) out += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view blanks) {
  // find_first_not_of() would call memchr() for each character.
  const auto is_blank = [&](char one) { return std::ranges::find(blanks, one) != blanks.end(); };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string lower(std::string_view text) {
  std::string out(text);
  for (char& c : out) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return out;
}

std::string replace_all(std::string_view text, std::string_view old_part, std::string_view new_part) {
  std::string out;
  for (size_t at = text.find(old_part); at != kNowhere && !old_part.empty(); at = text.find(old_part)) {
    out.append(text.substr(0, at)).append(new_part);
    text.remove_prefix(at + old_part.size());
  }
  return out.append(text);
}

Views split(std::string_view text, char separator) {
  Views parts;
  for (size_t at = text.find(separator); at != kNowhere; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + 1);
  }
  parts.push_back(text);
  return parts;
}

Views words(std::string_view text, std::string_view separators) {
  // Lines are long, and usually only one kind of line end is there. memchr() then finds it fastest.
  if (separators == "\r\n" && text.find('\r') == kNowhere) separators = "\n";
  std::array<bool, 256> separates{};
  for (const char c : separators) separates.at(static_cast<unsigned char>(c)) = true;
  const auto is_separator = [&](char c) { return separates.at(static_cast<unsigned char>(c)); };
  Views parts;
  parts.reserve(text.empty() ? 0 : 12);
  while (!text.empty()) {
    const size_t size = separators.size() == 1
                            ? std::min(text.find(separators.front()), text.size())
                            : static_cast<size_t>(std::ranges::find_if(text, is_separator) - text.begin());
    if (size > 0) parts.push_back(text.substr(0, size));
    text.remove_prefix(std::min(size + 1, text.size()));
  }
  return parts;
}

std::pair<std::string_view, std::string_view> cut(std::string_view text, std::string_view separator) {
  const size_t at = separator.size() == 1 ? text.find(separator.front()) : text.find(separator);
  if (at == kNowhere) return {text, {}};
  return {text.substr(0, at), text.substr(at + separator.size())};
}

std::optional<std::string_view> value_of(std::string_view text, std::string_view key, char separator) {
  for (size_t found = text.find(key); found != kNowhere && !text.empty(); found = text.find(key)) {
    const auto [line, rest] = cut(text.substr(text.substr(0, found).rfind('\n') + 1), "\n");
    const size_t at = line.find(separator);
    if (at != kNowhere && trim(line.substr(0, at)) == key) return trim(line.substr(at + 1));
    text = rest;
  }
  return std::nullopt;
}

Strings owned(const Views& views) { return {views.begin(), views.end()}; }

std::vector<char*> pointers_to(Strings& texts) {
  std::vector<char*> pointers;
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string out;
  for (const std::string& part : parts) {
    if (&part != parts.data()) out += separator;
    out += part;
  }
  return out;
}

std::string join_some(const Strings& parts, size_t most) {
  if (parts.size() <= most) return join(parts);
  return fmt::format("{} and {} more", join({parts.begin(), parts.begin() + static_cast<ptrdiff_t>(most)}),
                     parts.size() - most);
}

std::string count_of(size_t count, std::string_view noun) {
  const std::string_view plural = noun.ends_with("s") || noun.ends_with("ch") ? "es" : "s";
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

bool has(const Strings& list, std::string_view item) { return std::ranges::find(list, item) != list.end(); }

void add_once(Strings& list, std::string item) {
  if (!has(list, item)) list.push_back(std::move(item));
}

std::optional<int64_t> to_integer(std::string_view text, int base) { return to_number<int64_t>(text, base); }
std::optional<uint64_t> to_unsigned(std::string_view text, int base) {
  return to_number<uint64_t>(text, base);
}

std::string normalize_text(std::string_view bytes) {
  if (!utf16_byte_order_mark(bytes).empty()) return replace_all(utf16_to_utf8(bytes), "\r\n", "\n");
  if (utf8::starts_with_bom(bytes)) bytes.remove_prefix(sizeof utf8::bom);
  return replace_all(bytes, "\r\n", "\n");
}

std::string printable(std::string_view text) {
  std::string out;
  for (const char* at = text.begin(); at != text.end();) {
    const char* const invalid = utf8::find_invalid(at, text.end());
    const char* copied = at;
    while (at != invalid) {
      const char* const character = at;
      if (!controls_terminal(utf8::unchecked::next(at))) continue;
      out.append(copied, character);
      append_escaped(out, {character, at});
      copied = at;
    }
    out.append(copied, at);
    if (at != text.end()) append_escaped(out, {at++, 1});
  }
  return out;
}

std::string valid_utf8(std::string_view text) { return utf8::replace_invalid(text); }

std::string shorten(std::string_view text, size_t limit) {
  if (text.size() <= limit) return std::string(text);
  // A character that crosses the limit starts at most three bytes before it.
  size_t end = limit - std::min<size_t>(limit, 3);
  for (size_t next = end; next <= limit; next += first_character(text.substr(next)).size()) end = next;
  return std::string(text.substr(0, end)) + "…";
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,/:@%";
  if (!text.empty() && text.find_first_not_of(kPlain) == kNowhere) return std::string(text);
  return "'" + replace_all(printable(text), "'", "'\\''") + "'";
}

std::string format_bytes(uint64_t bytes) {
  constexpr uint64_t kKib = 1024;
  if (bytes > 0 && bytes < kKib * kKib) return fmt::format("{} KiB", bytes / kKib);
  if (bytes < kKib * kKib * kKib) return fmt::format("{} MiB", bytes / (kKib * kKib));
  return fmt::format("{:.1f} GiB", static_cast<double>(bytes) / (kKib * kKib * kKib));
}

std::string format_duration(int64_t seconds) {
  constexpr int64_t kHour = 3600;
  if (seconds < 120) return fmt::format("{} s", std::max<int64_t>(seconds, 0));
  if (seconds < 2 * kHour) return fmt::format("{} min", seconds / 60);
  if (seconds < 48 * kHour) return fmt::format("{} h", seconds / kHour);
  return fmt::format("{} days", seconds / (24 * kHour));
}

std::string format_time(int64_t unix_seconds) {
  const time_t time = unix_seconds;
  tm parts{};
  if (::gmtime_r(&time, &parts) == nullptr) return "an unknown time";
  std::array<char, 48> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S UTC", &parts)};
}

std::string format_rfc3339(int64_t unix_seconds) {
  return replace_all(replace_all(format_time(unix_seconds), " UTC", "Z"), " ", "T");
}

}  // namespace gpunode
