#include "host/log_time.h"

#include <ctime>

#include "base/pattern.h"

namespace gpunode {

std::optional<int64_t> utc_offset_in(std::string_view line) {
  static const Pattern zone(R"(^[-\d]{10}[T ][:\d]{8}(?:[.,]\d+)? ?(?:Z|([-+])(\d\d):?(\d\d)))");
  const auto found = zone.find(line);
  if (!found) return std::nullopt;
  const int64_t minutes = to_integer((*found)[2]).value_or(0) * 60 + to_integer((*found)[3]).value_or(0);
  return minutes * ((*found)[1] == "-" ? -60 : 60);
}

std::optional<int64_t> parse_log_time(std::string_view line, int64_t now, int64_t utc_offset) {
  constexpr int64_t kDay = 86'400;
  const std::string text(line.substr(0, 19));
  const auto unix_time = [&](std::tm parts) {
    return ::timegm(&parts) - utc_offset_in(line).value_or(utc_offset);
  };
  std::tm parts{};
  if (::strptime(text.c_str(), "%Y-%m-%dT%T", &parts) != nullptr ||
      ::strptime(text.c_str(), "%Y-%m-%d %T", &parts) != nullptr)
    return unix_time(parts);
  const std::time_t tomorrow = now + kDay;
  if (now <= 0 || ::gmtime_r(&tomorrow, &parts) == nullptr ||
      ::strptime(text.c_str(), "%b %d %T", &parts) == nullptr)
    return std::nullopt;
  if (unix_time(parts) > tomorrow) --parts.tm_year;
  return unix_time(parts);
}

}  // namespace gpunode
