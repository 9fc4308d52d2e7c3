#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace gpunode {

// What stands in for each byte of a template action.
constexpr char kActionMask = '\x01';

// A text with its Go template actions and ${...} placeholders blanked out, byte for byte.
struct MaskedText {
  std::string text;
  std::vector<std::pair<size_t, int>> depths;  // an offset, and the nesting depth from there on

  // How many `if`, `range` and `with` actions surround this offset.
  [[nodiscard]] int depth_at(size_t offset) const;
};

[[nodiscard]] Result<MaskedText> mask_template(std::string_view text);
// "line L, column C: cause"
Failure fail_at(std::string_view text, size_t offset, std::string_view cause);

}  // namespace gpunode
