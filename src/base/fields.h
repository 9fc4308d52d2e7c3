#pragma once

#include <cstddef>
#include <string_view>
#include <tuple>

// Lists the fields of a struct that base/codec.h reads and writes. Their names are the JSON keys, so
// renaming one changes the snapshot format.
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): C++20 has no other way to name fields
#define GPUNODE_FIELDS(...)                                     \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  [[nodiscard]] auto fields() const { return std::tie(__VA_ARGS__); }

namespace gpunode {

// For an enum that lists its names in `names_of`.
template <class Enum>
constexpr auto name_of(Enum value) -> decltype(names_of(value))::value_type {
  return names_of(value).at(static_cast<size_t>(value));
}

}  // namespace gpunode
