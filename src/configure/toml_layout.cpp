#include "configure/toml_layout.h"

#include <algorithm>

namespace gpunode {
namespace {

// A placeholder in the paths of the items of an array of tables, so that no edit can address them.
constexpr std::string_view kArrayElement = "[[]]";

// Each step returns false where the text stops being TOML, and leaves the cursor there.
class Scanner {
 public:
  Scanner(std::string_view original, TomlLayout& layout)
      : original_(original),
        text_(layout.masked.text),
        items_(&layout.items),
        at_(byte_order_mark_size(original)) {}

  Result<void> scan() {
    KeyPath table;
    while (skip_to_statement()) {
      if (peek() == '[' ? !header(table) : !assignment(table, false))
        return fail_at(original_, at_, "expected a [table], or a key with its value");
    }
    return {};
  }

 private:
  [[nodiscard]] char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  void skip(std::string_view characters) {
    at_ = std::min(text_.find_first_not_of(characters, at_), text_.size());
  }
  void skip_until(std::string_view characters) {
    at_ = std::min(text_.find_first_of(characters, at_), text_.size());
  }
  bool take(std::string_view token) {
    skip(" \t");
    const bool found = text_.substr(at_).starts_with(token);
    if (found) at_ += token.size();
    return found;
  }

  bool skip_to_statement() {
    for (skip(" \t\r\n\x01"); peek() == '#'; skip(" \t\r\n\x01")) skip_until("\n");
    return at_ < text_.size();
  }

  bool string() {
    const char quote = peek();
    const std::string triple(3, quote);
    const bool multi_line = take(triple);
    if (!multi_line) ++at_;
    for (; at_ < text_.size() && (multi_line || peek() != '\n'); ++at_) {
      if (quote == '"' && peek() == '\\' && at_ + 1 < text_.size()) {
        ++at_;
      } else if (multi_line ? text_.substr(at_).starts_with(triple) : peek() == quote) {
        skip(triple);  // the text may end in quotes of its own
        return true;
      }
    }
    return false;
  }

  bool key(KeyPath& path) {
    do {
      skip(" \t");
      const size_t begin = at_;
      const bool is_quoted = peek() == '"' || peek() == '\'';
      if (is_quoted && !string()) return false;
      if (!is_quoted) skip_until(" \t\r\n.=[]{},#\"'");
      if (at_ == begin) return false;
      const std::string_view spelled = original_.substr(begin, at_ - begin);
      path.emplace_back(is_quoted ? value_of_literal(spelled).text() : spelled);
    } while (path.size() < kMaxTreeDepth && take("."));
    return true;
  }

  bool header(KeyPath& table) {
    const size_t begin = at_;
    const bool is_array = take("[[");
    table.clear();
    if ((!is_array && !take("[")) || !key(table) || !take(is_array ? "]]" : "]")) return false;
    if (is_array) table.emplace_back(kArrayElement);
    items_->push_back({.kind = TomlItem::Kind::header, .path = table, .begin = begin, .end = at_});
    return true;
  }

  bool assignment(const KeyPath& table, bool is_inline) {
    TomlItem item{.path = table, .owner_length = table.size(), .is_inline = is_inline, .begin = at_};
    if (table.size() >= kMaxTreeDepth || !key(item.path) || !take("=")) return false;
    skip(" \t");
    item.value_begin = at_;
    if (peek() == '{') item.kind = TomlItem::Kind::inline_table;
    const size_t index = items_->size();
    items_->push_back(item);
    const bool complete = peek() == '{' ? inline_table(item.path) : value();
    (*items_)[index].end = at_;
    return complete;
  }

  bool inline_table(const KeyPath& path) {
    for (++at_; !take("}"); take(",")) {
      if (!assignment(path, true)) return false;
    }
    return true;
  }

  bool value() {
    if (peek() == '"' || peek() == '\'') return string();
    if (peek() == '[') return array();
    const size_t begin = at_;
    skip_until("\r\n#,}");
    at_ = begin + trim(text_.substr(begin, at_ - begin)).size();
    return at_ > begin;
  }

  bool array() {
    for (int depth = 0; skip_to_statement();) {
      const char next = peek();
      if (next == '"' || next == '\'') {
        if (!string()) return false;
        continue;
      }
      ++at_;
      if (next == '[') ++depth;
      if (next == ']' && --depth == 0) return true;
    }
    return false;
  }

  std::string_view original_, text_;
  std::vector<TomlItem>* items_;
  size_t at_;
};

}  // namespace

Settings TomlLayout::settings(std::string_view text) const {
  Settings out;
  for (const TomlItem& item : items) {
    const size_t size = item.kind == TomlItem::Kind::value ? item.end - item.value_begin : 0;
    out.push_back({item.path, std::string(text.substr(item.value_begin, size))});
  }
  return out;
}

const TomlItem* TomlLayout::find(const KeyPath& path) const {
  const auto found = std::ranges::find(items.rbegin(), items.rend(), path, &TomlItem::path);
  return found != items.rend() ? &*found : nullptr;
}

Result<TomlLayout> scan_toml(std::string_view text, Syntax syntax) {
  Result<MaskedText> masked =
      syntax == Syntax::toml_template ? mask_template(text) : MaskedText{.text = std::string(text)};
  if (!masked) return fail(masked.error());
  TomlLayout layout{.masked = std::move(*masked)};
  if (const Result<void> scanned = Scanner(text, layout).scan(); !scanned) return fail(scanned.error());
  return layout;
}

}  // namespace gpunode
