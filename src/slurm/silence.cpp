#include "slurm/silence.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/state_directory.h"

namespace gpunode {

Clock::duration track_silence(const std::string& root, const DriverState& driver, bool dry_run) {
  using Create = StateDirectory::Create;
  const std::string note = "silent-since";
  const std::vector<DriverFault> faults = driver.faults();
  std::optional<int64_t> seconds;
  for (const DriverFault& fault : faults) {
    if (fault.kind == FaultKind::hung) seconds = std::max(seconds.value_or(0), fault.silent_seconds);
  }
  const auto state = StateDirectory::open(root, ::geteuid(), seconds && !dry_run ? Create::yes : Create::no);
  if (!seconds) {
    // A look that was cut short shows neither a hang nor its end.
    const bool has_ended = driver.not_asked.empty() && std::ranges::none_of(faults, &DriverFault::is_silence);
    if (state && has_ended && !dry_run) state->remove_note(note);
    return {};
  }
  const int64_t now = whole_seconds(Clock::now().time_since_epoch());
  const std::optional<int64_t> noted = state ? to_integer(state->read_note(note)) : std::nullopt;
  const int64_t since = std::min(noted.value_or(now), now - *seconds);
  if (state && since != noted && !dry_run) std::ignore = state->write_note(note, std::to_string(since));
  return std::chrono::seconds(now - since);
}

}  // namespace gpunode
