#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {

// An identifier that needs all its 64 bits. It is stored as text, since a JSON number holds only 53.
struct Id64 {
  uint64_t bits = 0;
  bool operator==(const Id64&) const = default;

  [[nodiscard]] std::string to_text() const { return fmt::format("{:#018x}", bits); }
  static std::optional<Id64> from_text(std::string_view text) {
    const std::optional<uint64_t> number = to_unsigned(text, 16);
    return number ? std::optional(Id64{*number}) : std::nullopt;
  }
};

}  // namespace gpunode
