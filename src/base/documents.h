#pragma once

#include <string>
#include <string_view>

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

}  // namespace gpunode
