#pragma once

// fmt's small header. The rest of the library is compiled once, in format.cpp.
#include <fmt/core.h>  // IWYU pragma: export

#include <string_view>

#include "base/fields.h"

// An enum with names prints as its name.
template <gpunode::NamedEnum Enum>
struct fmt::formatter<Enum> {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(Enum value, fmt::format_context& context) {
    return fmt::format_to(context.out(), "{}", gpunode::name_of(value));
  }
};
