#include "knowledge/log_cleaner.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/text.h"

namespace gpunode {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
// A longer line is cleaned in parts, to bound memory.
constexpr size_t kLongestLine = size_t{256} << 10U;
constexpr char kEscape = '\x1b';

struct Decoded {
  char character;
  size_t length;
};

// Decodes the escape at the start of `text`. A log mixes several kinds, nested and cut short, so no library
// for one format can read it.
Decoded decode_first(std::string_view text) {
  const auto number = [&](size_t from, size_t digits, int base) -> Decoded {
    const auto code =
        text.size() < from + digits ? std::nullopt : to_unsigned(text.substr(from, digits), base);
    if (!code) return {text[0], 1};
    return {*code < 0x80 ? static_cast<char>(*code) : ' ', from + digits};
  };
  if (text.starts_with("#012") || text.starts_with("#033") || text.starts_with("\\033"))
    return number(1, 3, 8);
  if (text.starts_with("^[[")) return {kEscape, 2};
  if (text.starts_with("\\x")) return number(2, 2, 16);
  if (text.starts_with("\\u")) return number(2, 4, 16);
  if (text.starts_with("\\n")) return {'\n', 2};
  if (text.starts_with("\\r") || text.starts_with("\\t")) return {' ', 2};
  if (text.starts_with('\\')) return {'\0', 1};
  constexpr std::array<std::string_view, 5> kEntities = {"&quot;", "&#34;", "&#39;", "&gt;", "&lt;"};
  for (const std::string_view entity : kEntities) {
    if (text.starts_with(entity)) return {' ', entity.size()};
  }
  return {text[0], 1};
}

// The length of the "[1;31m" that follows an escape character.
size_t length_of_terminal_code(std::string_view text) {
  if (!text.starts_with('[')) return 0;
  const size_t last = text.substr(0, 32).find_first_not_of("0123456789;:?", 1);
  return last == kNowhere || text[last] < '@' ? 0 : last + 1;
}

// The compiler maps this to SSE2 or NEON.
using Block = signed char __attribute__((vector_size(16)));

// Whether a block has nothing to decode, and no blank before another. It reads one byte more.
inline bool is_plain_block(std::string_view bytes) {
  Block block;
  Block next;
  std::memcpy(&block, bytes.data(), sizeof block);
  std::memcpy(&next, bytes.data() + 1, sizeof next);
  const Block special = ((block < ' ') & (block != '\n')) | (block == 0x7f) | (block == '\\') |
                        (block == '#') | (block == '&') | (block == '^') | ((block == ' ') & (next == ' '));
  std::array<uint64_t, 2> halves{};
  std::memcpy(halves.data(), &special, sizeof special);
  return (halves[0] | halves[1]) == 0;
}

// Appends the first character of `text` to the `size` bytes at `out`, and returns how many it took up.
inline size_t append_plain(std::string_view text, char* out, size_t& size) {
  Decoded next{text.front(), 1};
  if (next.character == '\\' || next.character == '#' || next.character == '&' || next.character == '^')
    next = decode_first(text);
  const auto code = static_cast<unsigned char>(next.character);
  if ((code > ' ' && code < 0x7f) || code == '\n') {
    out[size++] = next.character;
  } else if (code == kEscape) {
    return next.length + length_of_terminal_code(text.substr(next.length));
  } else if (code != 0 && (size == 0 || out[size - 1] != ' ')) {
    out[size++] = ' ';
  }
  return next.length;
}

std::string to_plain_ascii(std::string_view text) {
  std::string plain(text.size(), ' ');
  char* const out = plain.data();
  size_t size = 0;
  while (!text.empty()) {
    const bool doubles_blank = text.front() == ' ' && size > 0 && out[size - 1] == ' ';
    if (text.size() > sizeof(Block) && is_plain_block(text) && !doubles_blank) {
      std::memcpy(out + size, text.data(), sizeof(Block));
      size += sizeof(Block);
      text.remove_prefix(sizeof(Block));
      continue;
    }
    const size_t after_block = text.size() - std::min(text.size(), sizeof(Block));
    while (text.size() > after_block) text.remove_prefix(append_plain(text, out, size));
  }
  plain.resize(size);
  return plain;
}

}  // namespace

void LogCleaner::feed(std::string_view bytes, std::string& out) {
  // Every known message is ASCII, so dropping NULs also decodes UTF-16 that has no byte order mark.
  const size_t held = pending_.size();
  pending_ += bytes;
  if (bytes.find('\0') != kNowhere) std::erase(pending_, '\0');

  const size_t last_break = std::string_view(pending_).substr(held).rfind('\n');
  size_t ready = last_break == kNowhere ? 0 : held + last_break + 1;
  if (pending_.size() - ready > kLongestLine) {
    const size_t last_blank = pending_.rfind(' ');
    const bool is_near = last_blank != kNowhere && pending_.size() - last_blank < kLongestLine;
    ready = is_near ? last_blank + 1 : pending_.size();
  }
  clean(std::string_view(pending_).substr(0, ready), out);
  pending_.erase(0, ready);
}

void LogCleaner::finish(std::string& out) {
  clean(pending_, out);
  pending_.clear();
}

void LogCleaner::clean(std::string_view lines, std::string& out) {
  join_kernel_records(to_plain_ascii(lines), out);
}

// The driver starts each line of a record with "NVRM:", and a log may put a time and a host before that.
void LogCleaner::join_kernel_records(std::string_view lines, std::string& out) {
  constexpr std::string_view kMark = "NVRM:";
  constexpr size_t kLongestPrefix = 100;
  if (lines.empty()) return;
  if (!contains(lines, kMark.substr(1))) {  // a search for "V" stops less often than one for "N"
    out += lines;
    record_is_open_ = false;
    return;
  }
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    lines.remove_prefix(line.size());
    const size_t mark = line.find(kMark);
    const bool continues = record_is_open_ && mark <= kLongestPrefix;
    record_is_open_ = mark != kNowhere && !trim(line).ends_with('.');
    if (mark == kNowhere) {
      out += line;
    } else {
      if (!continues) out += line.substr(0, mark + kMark.size());
      out += replace_all(line.substr(mark + kMark.size()), kMark, "");
    }
  }
}

std::string clean_log(std::string_view bytes) {
  std::string out;
  LogCleaner cleaner;
  cleaner.feed(bytes, out);
  cleaner.finish(out);
  return out;
}

}  // namespace gpunode
