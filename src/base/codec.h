#pragma once

#include <algorithm>
#include <concepts>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/fact.h"
#include "base/result.h"
#include "base/tree.h"

// Converts structs that have GPUNODE_FIELDS to and from a Tree. Decoding leaves a field alone when its
// key is missing and ignores unknown keys, so a format can gain fields without a new version.
// A NamedEnum is stored as its name.
namespace gpunode {
namespace codec_detail {

template <class T, template <class...> class Template>
constexpr bool kIs = false;
template <template <class...> class Template, class... Arguments>
constexpr bool kIs<Template<Arguments...>, Template> = true;

// Far beyond any real size or time, and small enough that sums and differences cannot overflow.
constexpr int64_t kLargestNumber = int64_t{1} << 53U;

template <class T>
concept StoredAsText = requires(const T& value, std::string_view text) {
  { value.to_text() } -> std::same_as<std::string>;
  { T::from_text(text) } -> std::same_as<std::optional<T>>;
};

// `place` grows from the inside out, as the failure travels up.
struct Mismatch {
  std::string place;
  const char* wanted = "";
};

inline std::string_view next_name(std::string_view& names) {
  const auto [name, rest] = cut(names, ",");
  names = rest;
  return trim(name);
}

inline bool wrong(Mismatch& mismatch, const char* wanted) {
  mismatch.wanted = wanted;
  return false;
}

inline bool inside(Mismatch& mismatch, std::string_view step) {
  mismatch.place.insert(0, step).insert(0, "/");
  return false;
}

template <class T>
bool read(const Tree& tree, T& out, Mismatch& mismatch);

template <class T>
bool read_member(const Tree& tree, std::string_view name, T& out, Mismatch& mismatch) {
  const Tree* member = tree.find(name);
  return member == nullptr || read(*member, out, mismatch) || inside(mismatch, name);
}

template <class T>
bool read_fact(const Tree& tree, Fact<T>& out, Mismatch& mismatch) {
  // A struct may have a field of that name too, beside its others.
  if (tree.is_null() || (tree.members().size() == 1 && tree["unreadable"].is_text())) {
    out = Fact<T>::unreadable(tree["unreadable"].text());
    return true;
  }
  T value{};
  if (!read(tree, value, mismatch)) return false;
  out = std::move(value);
  return true;
}

template <class T>
bool read_collection(const Tree& tree, T& out, Mismatch& mismatch) {
  out.clear();
  if constexpr (kIs<T, std::vector>) {
    if (!tree.is_list()) return wrong(mismatch, "a list");
    for (const Tree& item : tree.items()) {
      if (!read(item, out.emplace_back(), mismatch)) return inside(mismatch, std::to_string(out.size() - 1));
    }
  } else {
    if (!tree.is_map()) return wrong(mismatch, "an object");
    for (const auto& [key, item] : tree.members()) {
      if (!read(item, out[key], mismatch)) return inside(mismatch, key);
    }
  }
  return true;
}

template <class T>
bool read_value(const std::optional<T>& value, T& out, Mismatch& mismatch, const char* wanted) {
  if (value) out = *value;
  return value.has_value() || wrong(mismatch, wanted);
}

template <class T>
bool read(const Tree& tree, T& out, Mismatch& mismatch) {
  if constexpr (std::same_as<T, bool>) {
    return read_value(tree.boolean(), out, mismatch, "true or false");
  } else if constexpr (std::same_as<T, double>) {
    return read_value(tree.number(), out, mismatch, "a number");
  } else if constexpr (std::same_as<T, Seconds>) {
    out = Seconds(tree.number().value_or(0));
    return tree.number().has_value() || wrong(mismatch, "a number of seconds");
  } else if constexpr (std::is_enum_v<T>) {
    return read_value(from_name<T>(tree.text()), out, mismatch, "a name that this version knows");
  } else if constexpr (StoredAsText<T>) {
    return read_value(T::from_text(tree.text()), out, mismatch, "text in the form that gpunode writes");
  } else if constexpr (std::integral<T>) {
    const std::optional<int64_t> number = tree.integer();
    if (!number || !std::in_range<T>(*number) || *number > kLargestNumber || *number < -kLargestNumber) {
      return wrong(mismatch, "a whole number in range");
    }
    out = static_cast<T>(*number);
    return true;
  } else if constexpr (std::same_as<T, std::string>) {
    out = tree.text();
    return tree.is_text() || wrong(mismatch, "text");
  } else if constexpr (kIs<T, std::optional>) {
    out.reset();
    if (tree.is_null()) return true;
    typename T::value_type value{};
    if (!read(tree, value, mismatch)) return false;
    out = std::move(value);
    return true;
  } else if constexpr (kIs<T, Fact>) {
    return read_fact(tree, out, mismatch);
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::map>) {
    return read_collection(tree, out, mismatch);
  } else {
    if (!tree.is_map()) return wrong(mismatch, "an object");
    std::string_view names = T::kFieldNames;
    return out.with_fields(
        [&](auto&... field) { return (read_member(tree, next_name(names), field, mismatch) && ...); });
  }
}

}  // namespace codec_detail

// Fields that have their default need not travel to a reader that starts from the same defaults.
enum class Defaults : uint8_t { written, left_out };

template <class T>
Tree encode(const T& value, Defaults defaults = Defaults::written);

namespace codec_detail {

template <class T>
bool is_default(const T& field, const T& initial) {
  if constexpr (std::integral<T> || std::is_enum_v<T> || std::same_as<T, std::string>) {
    return field == initial;
  } else if constexpr (kIs<T, std::optional>) {
    return !field && !initial;
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::map>) {
    return field.empty() && initial.empty();
  } else {
    return false;
  }
}

template <class T>
void write_member(std::string_view name, const T& field, const T& initial, Defaults defaults, Tree& out) {
  if (defaults == Defaults::written || !is_default(field, initial))
    out.append(std::string(name), encode(field, defaults));
}

template <class T>
Tree write_struct(const T& value, Defaults defaults) {
  static const T initial{};
  Tree out = Tree::object();
  std::string_view names = T::kFieldNames;
  value.with_fields([&](const auto&... field) {
    initial.with_fields([&](const auto&... initial_field) {
      (write_member(next_name(names), field, initial_field, defaults, out), ...);
    });
  });
  return out;
}

}  // namespace codec_detail

template <class T>
Tree encode(const T& value, Defaults defaults) {
  using codec_detail::kIs;
  if constexpr (std::same_as<T, bool> || std::same_as<T, double> || std::same_as<T, std::string>) {
    return value;
  } else if constexpr (std::same_as<T, Seconds>) {
    return value.count();
  } else if constexpr (std::is_enum_v<T>) {
    return name_of(value);
  } else if constexpr (codec_detail::StoredAsText<T>) {
    return value.to_text();
  } else if constexpr (std::integral<T>) {
    if (std::cmp_greater(value, codec_detail::kLargestNumber)) return codec_detail::kLargestNumber;
    if (std::cmp_less(value, -codec_detail::kLargestNumber)) return -codec_detail::kLargestNumber;
    return value;
  } else if constexpr (kIs<T, std::optional>) {
    return value ? encode(*value, defaults) : Tree();
  } else if constexpr (kIs<T, Fact>) {
    if (value.is_unreadable()) return Tree::object({{"unreadable", value.reason()}});
    return encode(value.value(), defaults);
  } else if constexpr (kIs<T, std::vector>) {
    Tree out = Tree::List();
    for (const auto& item : value) out.push(encode(item, defaults));
    return out;
  } else if constexpr (kIs<T, std::map>) {
    Tree out = Tree::object();
    for (const auto& [key, item] : value) out.append(key, encode(item, defaults));
    return out;
  } else {
    return codec_detail::write_struct(value, defaults);
  }
}

// The key of the field of `object` that lies at this address.
template <class T>
std::string_view field_name(const T& object, const void* field) {
  std::string_view names = T::kFieldNames;
  std::string_view name;
  object.with_fields([&](const auto&... each) {
    std::ignore = ((name = codec_detail::next_name(names), &each == field) || ...);
  });
  return name;
}

template <class T>
[[nodiscard]] Result<void> decode(const Tree& tree, T& out) {
  codec_detail::Mismatch mismatch;
  if (codec_detail::read(tree, out, mismatch)) return {};
  return fail("at " + (mismatch.place.empty() ? "/" : mismatch.place) + ": expected " + mismatch.wanted);
}

}  // namespace gpunode
