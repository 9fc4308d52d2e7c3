#include "base/tree.h"

#include <algorithm>

namespace gpunode {
namespace {

template <class T, class Variant>
const T& or_empty(const Variant& value) {
  static const T empty;
  const T* held = std::get_if<T>(&value);
  return held != nullptr ? *held : empty;
}

template <class T, class Variant>
std::optional<T> if_held(const Variant& value) {
  const T* held = std::get_if<T>(&value);
  return held != nullptr ? std::optional(*held) : std::nullopt;
}

}  // namespace

Tree::Tree() = default;
Tree::Tree(bool value) : value_(value) {}
Tree::Tree(double value) : value_(value) {}
Tree::Tree(int64_t value) : value_(value) {}
Tree::Tree(std::string value) : value_(std::move(value)) {}
Tree::Tree(std::string_view value) : value_(std::string(value)) {}
Tree::Tree(const char* value) : value_(std::string(value)) {}
Tree::Tree(List items) : value_(std::move(items)) {}
Tree::Tree(Map members) : value_(std::move(members)) {}
Tree::Tree(const Strings& items) : value_(List(items.begin(), items.end())) {}
Tree::Tree(const Tree& other) = default;
Tree::Tree(Tree&& other) noexcept = default;
Tree& Tree::operator=(const Tree& other) = default;
Tree& Tree::operator=(Tree&& other) noexcept = default;
Tree::~Tree() = default;

Tree Tree::object(std::initializer_list<Member> members) { return {Map(members)}; }
Tree Tree::text_or_null(std::string_view text) { return text.empty() ? Tree() : Tree(text); }

bool Tree::is_null() const { return std::holds_alternative<std::monostate>(value_); }
bool Tree::is_text() const { return std::holds_alternative<std::string>(value_); }
bool Tree::is_list() const { return std::holds_alternative<List>(value_); }
bool Tree::is_map() const { return std::holds_alternative<Map>(value_); }
std::optional<bool> Tree::boolean() const { return if_held<bool>(value_); }
std::optional<int64_t> Tree::integer() const { return if_held<int64_t>(value_); }
const std::string& Tree::text() const { return or_empty<std::string>(value_); }
const Tree::List& Tree::items() const { return or_empty<List>(value_); }
const Tree::Map& Tree::members() const { return or_empty<Map>(value_); }

std::optional<double> Tree::number() const {
  if (const auto whole = integer()) return static_cast<double>(*whole);
  return if_held<double>(value_);
}

Strings Tree::texts() const {
  Strings out;
  for (const Tree& item : items()) {
    if (item.is_text()) out.push_back(item.text());
  }
  return out;
}

const Tree* Tree::find(std::string_view key) const {
  const Map& map = members();
  for (size_t at = map.size(); at > 0; --at) {
    if (map[at - 1].first == key) return &map[at - 1].second;
  }
  return nullptr;
}

const Tree& Tree::operator[](std::string_view key) const {
  static const Tree null;
  const Tree* found = find(key);
  return found != nullptr ? *found : null;
}

Tree& Tree::at(std::string_view key) {
  if (Map* map = std::get_if<Map>(&value_)) {
    const auto last = std::ranges::find(map->rbegin(), map->rend(), key, &Member::first);
    if (last != map->rend()) return last->second;
  }
  return append(std::string(key), {});
}

Tree& Tree::append(std::string key, Tree value) {
  if (!is_map()) value_ = Map();
  return std::get<Map>(value_).emplace_back(std::move(key), std::move(value)).second;
}

Tree& Tree::push(Tree item) {
  if (!is_list()) value_ = List();
  return std::get<List>(value_).emplace_back(std::move(item));
}

}  // namespace gpunode
