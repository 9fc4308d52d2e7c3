#include "mutator.h"

#include <array>

namespace gpunode {
namespace {

constexpr std::array kTokens = {"\n",
                                "\r\n",
                                " ",
                                "\"",
                                "'",
                                "[",
                                "]",
                                "{",
                                "}",
                                "(",
                                ")",
                                ":",
                                ",",
                                "=",
                                "-",
                                ".",
                                "/",
                                "/..",
                                "*",
                                "&a ",
                                "*a",
                                "\\",
                                "\x1b[2J",
                                "\xff\xfe",
                                "\xef\xbb\xbf",
                                "\xff\xff\xff\xff",
                                "0",
                                "-1",
                                "2147483648",
                                "9223372036854775807",
                                "18446744073709551615"};
constexpr std::array<int64_t, 9> kNumbers = {0, 1, -1, 2, 79, 119, 999, INT32_MAX, int64_t{1} << 53U};
constexpr size_t kChangeOneValueIn = 25;

}  // namespace

std::string Mutator::mutate_bytes(std::string bytes) {
  for (size_t left = 1 + below(4); left > 0; --left) {
    const size_t at = below(bytes.size() + 1);
    const size_t length = 1 + below(16);
    const std::string_view token = kTokens.at(below(kTokens.size()));
    switch (below(8)) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.erase(at, length);
        break;
      case 2:
        bytes.insert(at, bytes.substr(below(bytes.size() + 1), 4 * length));
        break;
      case 3:
        bytes.insert(at, token);
        break;
      case 4:
      case 5:
        bytes.replace(at, token.size(), token);
        break;
      default:
        bytes.replace(at, 1, 1, static_cast<char>(below(256)));
    }
  }
  return bytes;
}

Tree Mutator::mutate_values(const Tree& tree) {
  const bool change = below(kChangeOneValueIn) == 0;
  if (tree.is_map()) {
    Tree out = Tree::object();
    for (const auto& [key, value] : tree.members()) {
      if (below(4 * kChangeOneValueIn) != 0) out.append(key, mutate_values(value));
    }
    return out;
  }
  if (tree.is_list()) {
    Tree out = Tree::List();
    for (const Tree& item : tree.items()) {
      for (size_t copies = change ? below(3) : 1; copies > 0; --copies) out.push(mutate_values(item));
    }
    return out;
  }
  if (!change) return tree;
  if (tree.is_text()) return below(3) == 0 ? "" : mutate_bytes(tree.text());
  if (tree.boolean()) return tree.boolean() == false;
  // The last two are out of range for most fields, and would end most runs in the decoder.
  return tree.integer() ? Tree(kNumbers.at(below(kNumbers.size() - (below(4) == 0 ? 0 : 2)))) : tree;
}

}  // namespace gpunode
