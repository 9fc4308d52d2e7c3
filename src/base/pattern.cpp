#include "base/pattern.h"

#include <re2/re2.h>

namespace gpunode {

Pattern::Pattern(std::string_view expression)
    : compiled_(std::make_shared<const RE2>(std::string(expression), RE2::Options(RE2::Latin1))) {}

std::optional<Views> Pattern::find(std::string_view text) const {
  const int count = compiled_->NumberOfCapturingGroups() + 1;
  std::vector<re2::StringPiece> pieces(static_cast<size_t>(count));
  if (!compiled_->Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, pieces.data(), count)) {
    return std::nullopt;
  }
  Views groups;
  for (const re2::StringPiece& piece : pieces) groups.emplace_back(piece.data(), piece.size());
  return groups;
}

}  // namespace gpunode
