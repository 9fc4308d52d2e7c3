#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/text.h"
#include "base/tree.h"

// A configuration file as a list of keys and values, and edits that leave the rest of its text alone.
namespace gpunode {

// toml_template is TOML with Go template actions or ${...} placeholders.
enum class Syntax : uint8_t { json, toml, toml_template };

using KeyPath = Strings;

struct Setting {
  KeyPath path;
  std::string literal;  // the value as the file spells it; "" for a table

  [[nodiscard]] bool is_table() const { return literal.empty(); }
};
using Settings = std::vector<Setting>;

struct Change {
  KeyPath path;
  std::optional<std::string> literal;  // nothing removes the key, or a table that holds none
};
using Changes = std::vector<Change>;

KeyPath operator/(KeyPath path, std::string_view key);
bool is_within(const KeyPath& path, const KeyPath& table);
size_t shared_length(const KeyPath& one, const KeyPath& other);

// A string literal that is valid in both JSON and TOML.
std::string quoted_literal(std::string_view text);
// Null for a literal that only a template can fill in.
Tree value_of_literal(std::string_view literal);
bool same_value(std::string_view one, std::string_view other);

// Finds the last occurrence of a repeated key.
const Setting* find_setting(const Settings& settings, const KeyPath& path);
// "" unless the key holds a string.
std::string text_at(const Settings& settings, const KeyPath& path);
// The values within `table`, with paths that start below it. A later value replaces an earlier one.
Settings values_within(const Settings& settings, const KeyPath& table);

// An error reads "line L, column C: cause".
[[nodiscard]] Result<Settings> read_settings(std::string_view text, Syntax syntax);
// Fails unless the result, parsed again, differs from `text` in these changes and in nothing else.
[[nodiscard]] Result<std::string> edit_text(std::string_view text, Syntax syntax, const Changes& changes);

// "\r\n" if the first line ends with that, else "\n".
std::string_view line_ending_of(std::string_view text);
// The bytes that a UTF-8 byte order mark takes at the start.
size_t byte_order_mark_size(std::string_view text);

}  // namespace gpunode
