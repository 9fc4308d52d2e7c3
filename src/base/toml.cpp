#define TOML_HEADER_ONLY 1
#define TOML_EXCEPTIONS 0
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 64
// toml++ 3.3 asserts things about its input, and then goes on to report them as errors. With NDEBUG
// it would assume them instead, which is undefined behaviour on a damaged file.
#undef NDEBUG
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

// The library recurses once for each part of a dotted key, without a limit of its own.
constexpr ptrdiff_t kMaxDotsInLine = 1000;

Result<Tree> convert(const toml::node& node, size_t depth) {
  if (depth >= kMaxTreeDepth)
    return fail(fmt::format("line {}, column 1: nested too deeply", node.source().begin.line));
  if (const toml::table* table = node.as_table()) {
    Tree out = Tree::object();
    for (const auto& [key, child] : *table) {
      Result<Tree> value = convert(child, depth + 1);
      if (!value) return value;
      out.append(std::string(key.str()), std::move(*value));
    }
    return out;
  }
  if (const toml::array* array = node.as_array()) {
    Tree out = Tree::List();
    for (const toml::node& child : *array) {
      Result<Tree> value = convert(child, depth + 1);
      if (!value) return value;
      out.push(std::move(*value));
    }
    return out;
  }
  if (const auto* text = node.as_string()) return Tree(text->get());
  if (const auto* whole = node.as_integer()) return Tree(whole->get());
  if (const auto* flag = node.as_boolean()) return Tree(flag->get());
  if (const auto* real = node.as_floating_point()) return Tree(real->get());
  return Tree();
}

// The library's description, up to where it starts to quote the document.
std::string cause_of(std::string_view description) {
  if (contains(description, "cannot redefine")) return "a key or table is defined twice";
  description = cut(description, ", saw ").first;
  if (contains(description, ": '")) return std::string(cut(description, ": '").first);
  return std::string(description);
}

}  // namespace

Result<Tree> parse_toml(std::string_view bytes) {
  const std::string text = normalize_text(bytes);
  size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (std::ranges::count(line, '.') > kMaxDotsInLine) {
      return fail(fmt::format("line {}, column 1: more than {} dots in one line", number, kMaxDotsInLine),
                  EFBIG);
    }
  }
  const toml::parse_result parsed = toml::parse(text);
  if (parsed) return convert(parsed.table(), 0);
  const toml::source_position& at = parsed.error().source().begin;
  return fail(
      fmt::format("line {}, column {}: {}", at.line, at.column, cause_of(parsed.error().description())));
}

}  // namespace gpunode
