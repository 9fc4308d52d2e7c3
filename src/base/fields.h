#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>

// Lists the fields of a struct that base/codec.h reads and writes. Their names are the JSON keys, so
// renaming one changes the snapshot format.
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): C++20 has no other way to name fields
#define GPUNODE_FIELDS(...) GPUNODE_FIELDS_AS(#__VA_ARGS__, __VA_ARGS__)
// The same with keys of their own, for fields that were stored under other names. with_fields() is a template
// so that it costs nothing to compile where it is not used.
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define GPUNODE_FIELDS_AS(keys, ...)                    \
  static constexpr std::string_view kFieldNames = keys; \
  template <class Visit>                                \
  auto with_fields(const Visit& visit) {                \
    return visit(__VA_ARGS__);                          \
  }                                                     \
  template <class Visit>                                \
  auto with_fields(const Visit& visit) const {          \
    return visit(__VA_ARGS__);                          \
  }

namespace gpunode {

// An enum for which `names_of(Enum)` gives an array of names, in the enum's order.
template <class Enum>
concept NamedEnum = std::is_enum_v<Enum> && requires(Enum value) {
  names_of(value);
};

template <NamedEnum Enum>
constexpr std::string_view name_of(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

template <NamedEnum Enum>
constexpr std::optional<Enum> from_name(std::string_view name) {
  const auto names = names_of(Enum{});
  for (size_t at = 0; at < names.size(); ++at) {
    if (names.at(at) == name) return static_cast<Enum>(at);
  }
  return std::nullopt;
}

}  // namespace gpunode
