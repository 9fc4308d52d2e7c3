#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "base/text.h"

namespace re2 {
class RE2;
}

namespace gpunode {

// A regular expression over bytes that runs in linear time. Compiling is slow, so make it static.
class Pattern {
 public:
  explicit Pattern(std::string_view expression);

  // The groups of the first match, as views into `text`; the whole match comes first.
  [[nodiscard]] std::optional<Views> find(std::string_view text) const;

 private:
  std::shared_ptr<const re2::RE2> compiled_;
};

}  // namespace gpunode
