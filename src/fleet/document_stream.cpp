#include "fleet/document_stream.h"

#include <algorithm>

#include "base/text.h"

namespace gpunode {
namespace {

// Slurm relays output in messages of 1,024 bytes.
constexpr size_t kLeastBrokenLine = 1000;

bool can_continue_json(std::string_view text) {
  const std::string_view start = trim(text);
  return start.empty() || contains("\"{}[],:-0123456789", start.substr(0, 1)) || start.starts_with("true") ||
         start.starts_with("false") || start.starts_with("null");
}

}  // namespace

void DocumentStream::reset() { *this = DocumentStream(long_lines_are_broken_); }

void DocumentStream::close(const Receiver& receive) {
  if (is_open()) receive(fail("the JSON is cut short"), first_line_);
  reset();
}

void DocumentStream::scan(std::string_view& text) {
  size_t at = 0;
  do {
    const char c = text[at++];
    if (in_string_) {
      in_string_ = escaped_ || c != '"';
      escaped_ = !escaped_ && c == '\\';
    } else if (c == '"') {
      in_string_ = true;
    } else if (c == '{') {
      ++depth_;
    } else if (c == '}') {
      --depth_;
    }
  } while (at < text.size() && is_open());
  text_ += text.substr(0, at);
  text.remove_prefix(at);
}

std::string_view DocumentStream::take(std::string_view text, size_t line, const Receiver& receive) {
  if (is_open() && !mid_line_) {
    if (!can_continue_json(text)) return text;
    flush_left_ |= text.starts_with('"');
    if (text.starts_with('{') && !flush_left_) close(receive);
  }
  // `cat` and pdsh append an answer's opening "{" to the last line of a truncated answer, so restore it.
  if (!is_open() && trim(text).starts_with(R"("schema": "gpunode.)")) take("{", line, receive);
  const bool is_long = long_lines_are_broken_ && text.size() >= kLeastBrokenLine;
  while (!text.empty()) {
    if (!is_open()) {
      // The objects may be the items of a list.
      const size_t start = text.find_first_not_of(" \t\r[],");
      if (start == std::string_view::npos) return {};
      if (text[start] != '{') return text;
      text.remove_prefix(start);
      first_line_ = line;
    }
    scan(text);
    if (is_open()) break;
    receive(std::string_view(text_), first_line_);
    reset();
  }
  if (!is_open()) return {};
  mid_line_ = is_long;
  if (mid_line_) return {};
  if (in_string_) {
    close(receive);
    return {};
  }
  text_ += '\n';
  return {};
}

}  // namespace gpunode
