#include "base/stuck_marker.h"

#include <unistd.h>

#include <set>
#include <tuple>

#include "base/file.h"
#include "base/format.h"
#include "base/state_directory.h"
#include "base/text.h"

namespace gpunode {
namespace {

// The start time distinguishes a process from a later one with the same PID. "" once all its threads have
// ended.
std::string start_time_of(std::string_view pid) {
  const std::string stat = read_input(fmt::format("/proc/{}/stat", pid), 4096).value_or("");
  const Views fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  constexpr size_t kState = 0;
  constexpr size_t kThreads = 17;
  constexpr size_t kStartTime = 19;
  if (fields.size() <= kStartTime || (fields[kState] == "Z" && fields[kThreads] == "1")) return {};
  return std::string(fields[kStartTime]);
}

}  // namespace

bool is_process_alive(pid_t pid) { return !start_time_of(std::to_string(pid)).empty(); }

void mark_stuck(const std::string& root, const std::string& key, pid_t worker) {
  const std::string note = fmt::format("{} {} {}", worker, start_time_of(std::to_string(worker)),
                                       Clock::now().time_since_epoch().count());
  // If the note cannot be written, the next run starts another worker.
  if (const auto state = StateDirectory::open(root, ::geteuid(), StateDirectory::Create::yes))
    std::ignore = state->write_note("stuck-" + key, note);
}

std::optional<Clock::time_point> stuck_since(const std::string& root, const std::string& key) {
  for (const uid_t user : std::set<uid_t>{0, ::geteuid()}) {
    const auto state = StateDirectory::open(root, user, StateDirectory::Create::no);
    const std::string note = state ? state->read_note("stuck-" + key) : "";
    const Views fields = words(note);
    if (fields.size() == 3 && to_unsigned(fields[0]) && start_time_of(fields[0]) == fields[1])
      return Clock::time_point(Clock::duration(to_integer(fields[2]).value_or(0)));
  }
  return std::nullopt;
}

}  // namespace gpunode
