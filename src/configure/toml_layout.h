#pragma once

#include "configure/settings.h"
#include "configure/template_text.h"

// Where each table and key stands in a TOML text. A TOML parser cannot read a template.
namespace gpunode {

struct TomlItem {
  enum class Kind : uint8_t { header, value, inline_table };

  Kind kind = Kind::value;
  KeyPath path;
  size_t owner_length = 0;  // of the path of the header or inline table that it is written under
  bool is_inline = false;   // written between an inline table's braces
  size_t begin = 0, value_begin = 0, end = 0;
};

struct TomlLayout {
  MaskedText masked;
  std::vector<TomlItem> items;  // in the order of the text

  [[nodiscard]] Settings settings(std::string_view text) const;
  [[nodiscard]] const TomlItem* find(const KeyPath& path) const;
};

[[nodiscard]] Result<TomlLayout> scan_toml(std::string_view text, Syntax syntax);

}  // namespace gpunode
