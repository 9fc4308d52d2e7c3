#include "base/version.h"

#include <algorithm>
#include <charconv>

#include "base/format.h"
#include "base/text.h"

namespace gpunode {

Version::Version(std::string_view text) {
  if (text.starts_with('v')) text.remove_prefix(1);
  for (int64_t& part : parts_) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), part);
    if (error != std::errc() || end == text.end() || *end != '.') return;
    text = {end + 1, text.end()};
  }
}

bool is_driver_version(std::string_view text) {
  const Views parts = split(text, '.');
  return (parts.size() == 2 || parts.size() == 3) && parts[0].size() >= 3 && parts[0].size() <= 4 &&
         std::ranges::all_of(parts, [](std::string_view part) {
           return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
         });
}

std::string find_driver_version(std::string_view text) {
  for (const std::string_view word : words(text)) {
    if (const std::string_view bare = trim(word, ".,;:()'\""); is_driver_version(bare))
      return std::string(bare);
  }
  return {};
}

std::string cuda_version_text(int64_t encoded) {
  return fmt::format("{}.{}", encoded / 1000, encoded % 1000 / 10);
}

}  // namespace gpunode
