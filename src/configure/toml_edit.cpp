#include "configure/toml_edit.h"

#include <algorithm>

#include "base/format.h"
#include "configure/toml_layout.h"

namespace gpunode {
namespace {

using Kind = TomlItem::Kind;

constexpr std::string_view kBareKeyCharacters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";

KeyPath table_of(const KeyPath& path) { return {path.begin(), path.end() - 1}; }

// Makes one change; its layout is stale afterwards.
class Editor {
 public:
  Editor(std::string& text, const TomlLayout& layout)
      : text_(text), layout_(layout), line_ending_(line_ending_of(text)) {}

  void put(const KeyPath& path, const std::string& literal) {
    const KeyPath table = table_of(path);
    if (const TomlItem* item = layout_.find(path); item != nullptr && item->kind != Kind::header) {
      text_.replace(item->value_begin, item->end - item->value_begin, in_own_quotes(literal));
    } else if (const TomlItem* braces = inline_table_around(path)) {
      add_inline(*braces, path, in_own_quotes(literal));
    } else if (const TomlItem* header = layout_.find(table); header != nullptr || table.empty()) {
      add_under_header(header, assignment(path, table.size(), in_own_quotes(literal)));
    } else if (const TomlItem* dotted = dotted_key_near(table)) {
      insert_lines(end_of_line(dotted->end),
                   indent_of(*dotted) + assignment(path, dotted->owner_length, in_own_quotes(literal)));
    } else {
      add_table(table, assignment(path, table.size(), in_own_quotes(literal)));
    }
  }

  void erase(const TomlItem& item) {
    if (item.is_inline) {
      erase_inline(item);
      return;
    }
    size_t begin = start_of_line(item.begin);
    const size_t end = end_of_line(item.end);
    // A comment or a template action on the line is not gpunode's, and stays.
    if (!is_blank(begin, item.begin) || !is_blank(item.end, end)) {
      text_.erase(item.begin, item.end - item.begin);
      return;
    }
    if (item.kind == Kind::header && follows_blank_line(item)) begin = start_of_line(begin - 1);
    text_.erase(begin, end - begin);
  }

 private:
  [[nodiscard]] size_t start_of_line(size_t at) const {
    return std::max(std::string_view(text_).substr(0, at).rfind('\n') + 1, byte_order_mark_size(text_));
  }
  // Past the line ending.
  [[nodiscard]] size_t end_of_line(size_t at) const {
    return std::min(layout_.masked.text.find('\n', at), text_.size() - 1) + 1;
  }
  [[nodiscard]] bool is_blank(size_t begin, size_t end) const {
    return trim(std::string_view(text_).substr(begin, end - begin)).empty();
  }
  [[nodiscard]] bool follows_blank_line(const TomlItem& item) const {
    const size_t begin = start_of_line(item.begin);
    return begin > byte_order_mark_size(text_) && is_blank(start_of_line(begin - 1), begin);
  }
  [[nodiscard]] std::string indent_of(const TomlItem& item) const {
    const size_t begin = start_of_line(item.begin);
    return text_.substr(begin, text_.find_first_not_of(" \t", begin) - begin);
  }
  [[nodiscard]] int depth_at(size_t at) const { return layout_.masked.depth_at(at); }

  // containerd 2 writes single quotes, and 1.x double ones.
  [[nodiscard]] std::string in_own_quotes(const std::string& literal) const {
    const bool is_plain = literal.starts_with('"') && !literal.starts_with(R"(""")") &&
                          literal.find_first_of("'\\") == std::string::npos;
    const bool prefers_single = std::ranges::any_of(layout_.items, [&](const TomlItem& item) {
      return item.kind == Kind::header && contains(text_.substr(item.begin, item.end - item.begin), "'");
    });
    return is_plain && prefers_single ? fmt::format("'{}'", literal.substr(1, literal.size() - 2)) : literal;
  }

  [[nodiscard]] std::string spell(const KeyPath& path, size_t from) const {
    Strings parts;
    for (size_t at = from; at < path.size(); ++at) {
      const bool is_bare = !path[at].empty() && trim(path[at], kBareKeyCharacters).empty();
      parts.push_back(is_bare ? path[at] : in_own_quotes(quoted_literal(path[at])));
    }
    return join(parts, ".");
  }

  [[nodiscard]] std::string assignment(const KeyPath& path, size_t from, const std::string& literal) const {
    return fmt::format("{} = {}", spell(path, from), literal);
  }

  void insert_lines(size_t at, const std::string& lines) {
    const bool lacks_ending = at > byte_order_mark_size(text_) && text_[at - 1] != '\n';
    text_.insert(at, replace_all(lacks_ending ? "\n" + lines : lines + "\n", "\n", line_ending_));
  }

  [[nodiscard]] const TomlItem* inline_table_around(const KeyPath& path) const {
    const TomlItem* innermost = nullptr;
    for (const TomlItem& item : layout_.items) {
      if (item.kind == Kind::inline_table && is_within(path, item.path)) innermost = &item;
    }
    return innermost;
  }

  void add_inline(const TomlItem& braces, const KeyPath& path, const std::string& literal) {
    const size_t depth = braces.path.size();
    const bool continues_dotted_key = std::ranges::any_of(
        layout_.items, [&](const TomlItem& item) { return shared_length(item.path, path) > depth; });
    std::string member = assignment(path, continues_dotted_key ? depth : path.size() - 1, literal);
    for (size_t at = path.size() - 1; !continues_dotted_key && at > depth; --at)
      member = fmt::format("{} = {{ {} }}", spell({path[at - 1]}, 0), member);
    const size_t last = text_.find_last_not_of(" \t", braces.end - 2);
    if (last == braces.value_begin) {
      text_.replace(last, braces.end - last, fmt::format("{{ {} }}", member));
    } else {
      text_.insert(last + 1, ", " + member);
    }
  }

  void erase_inline(const TomlItem& item) {
    const size_t before = text_.find_last_not_of(" \t", item.begin - 1);
    const size_t after = text_.find_first_not_of(" \t", item.end);
    if (text_[before] == ',') {
      text_.erase(before, item.end - before);
    } else {
      const size_t next = text_[after] == ',' ? text_.find_first_not_of(" \t", after + 1) : after;
      text_.erase(item.begin, next - item.begin);
    }
  }

  // The table's last key that no template condition separates from its header. Without a header, this is
  // about the top-level table.
  [[nodiscard]] const TomlItem* last_key_under(const TomlItem* header) const {
    const int depth = header != nullptr ? depth_at(header->begin) : 0;
    const TomlItem* last = nullptr;
    for (const TomlItem& item : layout_.items) {
      if (header != nullptr && item.begin <= header->begin) continue;
      if (item.kind == Kind::header) break;
      if (!item.is_inline && depth_at(end_of_line(item.end)) == depth) last = &item;
    }
    return last;
  }

  [[nodiscard]] std::string indent_step() const {
    for (const TomlItem& item : layout_.items) {
      const TomlItem* key = item.kind == Kind::header ? last_key_under(&item) : nullptr;
      if (key != nullptr) return indent_of(*key).substr(std::min(indent_of(item), indent_of(*key)).size());
    }
    return "  ";
  }

  void add_under_header(const TomlItem* header, const std::string& line) {
    if (const TomlItem* last = last_key_under(header)) {
      insert_lines(end_of_line(last->end), indent_of(*last) + line);
    } else if (header != nullptr) {
      insert_lines(end_of_line(header->end), indent_of(*header) + indent_step() + line);
    } else {
      insert_lines(layout_.items.empty() ? text_.size() : byte_order_mark_size(text_), line);
    }
  }

  // The last of the headers that have most of their path in common with the table.
  [[nodiscard]] const TomlItem* header_near(const KeyPath& table) const {
    const TomlItem* nearest = nullptr;
    for (const TomlItem& item : layout_.items) {
      if (item.kind != Kind::header) continue;
      if (nearest == nullptr || shared_length(item.path, table) >= shared_length(nearest->path, table))
        nearest = &item;
    }
    return nearest;
  }

  // A table that dotted keys made cannot be given a header as well.
  [[nodiscard]] const TomlItem* dotted_key_near(const KeyPath& table) const {
    const TomlItem* header = header_near(table);
    size_t best = std::min(header != nullptr ? shared_length(header->path, table) + 1 : 1, table.size());
    const TomlItem* nearest = nullptr;
    for (const TomlItem& item : layout_.items) {
      if (item.kind == Kind::header || item.is_inline) continue;
      const size_t shared = shared_length(table_of(item.path), table);
      if (shared <= item.owner_length || shared < best) continue;
      nearest = &item;
      best = shared;
    }
    return nearest;
  }

  // Comments right below a table's keys belong to it, unless they lead into the next header.
  [[nodiscard]] size_t end_of_table(const TomlItem& header) const {
    const TomlItem* last = last_key_under(&header);
    const size_t after_keys = end_of_line(last != nullptr ? last->end : header.end);
    const auto line_at = [&](size_t at) { return trim(cut(std::string_view(text_).substr(at), "\n").first); };
    size_t at = after_keys;
    while (line_at(at).starts_with('#')) at = end_of_line(at);
    return line_at(at).starts_with('[') ? after_keys : at;
  }

  [[nodiscard]] std::string indent_for_table(const KeyPath& table, const TomlItem& neighbour) const {
    const auto sibling =
        std::ranges::find_if(layout_.items.rbegin(), layout_.items.rend(), [&](const TomlItem& item) {
          return item.kind == Kind::header && table_of(item.path) == table_of(table);
        });
    if (sibling != layout_.items.rend()) return indent_of(*sibling);
    const bool nests = is_within(table, neighbour.path) && !indent_of(neighbour).empty();
    return indent_of(neighbour) + (nests ? indent_step() : "");
  }

  // In a template, only the end is sure to be outside every condition and after every key of a table.
  [[nodiscard]] bool may_follow(const TomlItem& header) const {
    if (layout_.masked.depths.empty()) return true;
    const size_t end = end_of_table(header);
    const auto next =
        std::ranges::find_if(layout_.items, [&](const TomlItem& one) { return one.begin >= end; });
    return next == layout_.items.end() ||
           (next->kind == Kind::header && depth_at(header.begin) == 0 && depth_at(next->begin) == 0);
  }

  void add_table(const KeyPath& table, const std::string& line) {
    const TomlItem* neighbour = header_near(table);
    const bool is_related = neighbour != nullptr && shared_length(neighbour->path, table) > 0;
    const bool follows = is_related && may_follow(*neighbour) &&
                         (depth_at(neighbour->begin) == 0 || is_within(table, neighbour->path));
    const std::string indent = follows ? indent_for_table(table, *neighbour) : "";
    const bool is_spaced = follows ? follows_blank_line(*neighbour) : !text_.empty();
    insert_lines(follows ? end_of_table(*neighbour) : text_.size(),
                 fmt::format("{0}{1}[{2}]\n{1}{3}{4}", is_spaced ? "\n" : "", indent, spell(table, 0),
                             indent_step(), line));
  }

  std::string& text_;
  const TomlLayout& layout_;
  std::string_view line_ending_;
};

}  // namespace

std::string edit_toml(std::string text, Syntax syntax, const Change& change) {
  const Result<TomlLayout> layout = scan_toml(text, syntax);
  if (!layout) return text;
  Editor editor(text, *layout);
  if (change.literal) {
    editor.put(change.path, replace_all(*change.literal, "\r\n", "\n"));
  } else if (const TomlItem* item = layout->find(change.path)) {
    editor.erase(*item);
  }
  return text;
}

}  // namespace gpunode
