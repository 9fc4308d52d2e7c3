#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/tree.h"

// Each parser accepts what normalize_text() accepts. An error reads "line L, column C: cause" and
// quotes nothing from the document, which may hold credentials.
namespace gpunode {

[[nodiscard]] Result<Tree> parse_json(std::string_view bytes);
// The first document. Plain scalars become numbers, booleans and null as in YAML 1.2.
[[nodiscard]] Result<Tree> parse_yaml(std::string_view bytes);
[[nodiscard]] Result<Tree> parse_toml(std::string_view bytes);

enum class JsonStyle : uint8_t { one_line, indented };
// Indented JSON is ASCII, so it is safe on a terminal. Invalid UTF-8 becomes U+FFFD.
std::string to_json(const Tree& tree, JsonStyle style = JsonStyle::indented);
// Every text value is quoted, so "0" stays text. Invalid UTF-8 becomes U+FFFD.
std::string to_yaml(const Tree& tree);

struct ListEdit {
  Strings keys;                 // the path to the list; missing or null parts are created
  std::vector<size_t> dropped;  // positions in the list before the edit
  Tree::List appended;
};
// Everything else keeps its value and its order, even a number that is too large for a Tree.
[[nodiscard]] Result<std::string> edit_json_lists(std::string_view bytes, const std::vector<ListEdit>& edits);

}  // namespace gpunode
