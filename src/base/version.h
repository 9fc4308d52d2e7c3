#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace gpunode {

// Dotted numbers, compared as numbers: 570.86.15 < 570.124.06 < 570.144. Missing parts are zero.
class Version {
 public:
  Version() = default;
  // Reads the leading numbers and ignores the rest: "v1.7.16-k3s1" is 1.7.16.
  explicit Version(std::string_view text);

  [[nodiscard]] bool known() const { return *this != Version(); }
  [[nodiscard]] int64_t first() const { return parts_[0]; }
  [[nodiscard]] int64_t second() const { return parts_[1]; }
  std::strong_ordering operator<=>(const Version&) const = default;

 private:
  std::array<int64_t, 4> parts_{};
};

// True for "550.54.15" and "565.77"; false for "1" and "1.1".
bool is_driver_version(std::string_view text);
// The first word of `text` that is a driver version, or "".
std::string find_driver_version(std::string_view text);
// 12040 is "12.4".
std::string cuda_version_text(int64_t encoded);

}  // namespace gpunode
