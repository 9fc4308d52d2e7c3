#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace gpunode {

// The Unix time at the start of a log line: "2026-03-04T10:01:02.5+01:00", "2026-03-04 10:01:02.5 +0100" or
// "Mar  4 10:01:02". The last has no zone and no year, so it is taken to be `utc_offset` seconds ahead of
// UTC, and within the 12 months before `now`. Returns nothing for a month name that is not English.
std::optional<int64_t> parse_log_time(std::string_view line, int64_t now, int64_t utc_offset);
// The zone that such a time names, in seconds ahead of UTC.
std::optional<int64_t> utc_offset_in(std::string_view line);

}  // namespace gpunode
