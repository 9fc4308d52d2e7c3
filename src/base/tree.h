#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/text.h"

namespace gpunode {

// A JSON, YAML or TOML document. It keeps the three parsers' large headers in one source file each.
// Reading never fails: what is missing or of another type reads as null or empty.
class Tree {
 public:
  using List = std::vector<Tree>;
  using Member = std::pair<std::string, Tree>;
  using Map = std::vector<Member>;

  // NOLINTBEGIN(google-explicit-constructor): documents are written as literals.
  Tree();
  Tree(bool value);
  Tree(double value);
  Tree(int64_t value);
  template <std::integral Number>
  Tree(Number value) : Tree(static_cast<int64_t>(value)) {}
  Tree(std::string value);
  Tree(std::string_view value);
  Tree(const char* value);
  Tree(List items);
  Tree(Map members);
  Tree(const Strings& items);
  template <class T>
  Tree(const std::optional<T>& value) : Tree(value ? Tree(*value) : Tree()) {}
  // NOLINTEND(google-explicit-constructor)
  Tree(const Tree& other);
  Tree(Tree&& other) noexcept;
  Tree& operator=(const Tree& other);
  Tree& operator=(Tree&& other) noexcept;
  ~Tree();

  static Tree object(std::initializer_list<Member> members = {});
  static Tree text_or_null(std::string_view text);

  [[nodiscard]] bool is_null() const;
  [[nodiscard]] bool is_text() const;
  [[nodiscard]] bool is_list() const;
  [[nodiscard]] bool is_map() const;
  [[nodiscard]] std::optional<bool> boolean() const;
  [[nodiscard]] std::optional<int64_t> integer() const;
  [[nodiscard]] std::optional<double> number() const;
  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] const List& items() const;
  [[nodiscard]] const Map& members() const;
  // The items that are text.
  [[nodiscard]] Strings texts() const;
  // If a key is repeated, the last one counts, here and in at().
  [[nodiscard]] const Tree* find(std::string_view key) const;
  const Tree& operator[](std::string_view key) const;

  // These first replace a value of another type with an empty map or list. at() adds a missing key.
  Tree& at(std::string_view key);
  Tree& append(std::string key, Tree value);
  Tree& push(Tree item);

 private:
  std::variant<std::monostate, bool, int64_t, double, std::string, List, Map> value_;
};

// Documents nested deeper are refused.
constexpr size_t kMaxTreeDepth = 64;

}  // namespace gpunode
