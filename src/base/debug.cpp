#include "base/debug.h"

#include <unistd.h>

#include <optional>
#include <string>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/text.h"

namespace gpunode {
namespace {

struct DebugSettings {
  std::optional<Clock::time_point> origin;
  std::string source;
};

DebugSettings& debug_settings() {
  static DebugSettings settings;
  return settings;
}

}  // namespace

void enable_debug(Clock::time_point origin, std::string_view source) {
  debug_settings() = {.origin = origin, .source = source.empty() ? "" : fmt::format("{}: ", source)};
}

bool is_debugging() { return debug_settings().origin.has_value(); }

Clock::time_point debug_origin() { return debug_settings().origin.value_or(Clock::time_point()); }

void debug(std::string_view line) {
  if (!is_debugging()) return;
  const std::string text =
      line.starts_with(kDebugPrefix)
          ? std::string(line)
          : fmt::format("{}+{:.3f} s {}{}", kDebugPrefix, Seconds(Clock::now() - debug_origin()).count(),
                        debug_settings().source, line);
  std::ignore = write_all(STDERR_FILENO, "standard error", printable(text) + "\n");
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace gpunode
