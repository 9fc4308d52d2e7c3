#include "runtimes/lenient_toml.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace gpunode {
namespace {

// The length of the comment or string that `text` starts with, or else 1.
size_t token_length(std::string_view text) {
  const char first = text.front();
  if (first == '#') return std::min(text.find('\n'), text.size());
  if (first != '"' && first != '\'') return 1;
  const std::string_view quote = text.substr(0, text.starts_with(std::string(3, first)) ? 3 : 1);
  size_t at = quote.size();
  while (at < text.size() && !text.substr(at).starts_with(quote))
    at += first == '"' && text[at] == '\\' ? 2U : 1U;
  return std::min(at + quote.size(), text.size());
}

class TomlRewriter {
 public:
  void add(std::string_view token) {
    if (token.starts_with('#')) return;
    if (token == "\n") return end_line();
    if (is_after_header_ && token != " " && token != "\t") {
      out_ += '\n';
      is_after_header_ = false;
    }
    out_ += token;
    if (token == "=") is_in_value_ = true;
    if (token == "{") ++open_tables_;
    if (token == "}") --open_tables_;
    if (token == "[") ++open_brackets_;
    if (token == "]") is_after_header_ = --open_brackets_ == 0 && !is_in_value_;
  }

  [[nodiscard]] const std::string& text() const { return out_; }

 private:
  // Lines that are joined are made up for afterwards, so that later ones keep their numbers.
  void end_line() {
    ++line_ends_;
    out_ += open_tables_ > 0 ? " " : std::string(std::exchange(line_ends_, 0), '\n');
    is_after_header_ = false;
    if (open_tables_ == 0 && open_brackets_ == 0) is_in_value_ = false;
  }

  std::string out_;
  int open_tables_ = 0, open_brackets_ = 0;
  size_t line_ends_ = 0;
  bool is_in_value_ = false, is_after_header_ = false;
};

}  // namespace

std::string standard_toml_of(std::string_view text) {
  const std::string whole = valid_utf8(normalize_text(text));
  TomlRewriter rewriter;
  for (std::string_view rest = whole; !rest.empty();) {
    const size_t length = token_length(rest);
    rewriter.add(rest.substr(0, length));
    rest.remove_prefix(length);
  }
  return rewriter.text();
}

}  // namespace gpunode
