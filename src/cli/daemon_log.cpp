#include "cli/daemon_log.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <ctime>
#include <mutex>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr int kLogPatienceMs = 500;

std::string as_text_line(const std::string& line) { return "gpunode: " + printable(line) + "\n"; }

std::string as_json_line(const std::string& line) {
  const Tree record = Tree::object({{"time", format_time(std::time(nullptr))}, {"msg", line}});
  return to_json(record, JsonStyle::one_line) + "\n";
}

// A pipe or a socket that polls as writable takes PIPE_BUF bytes without blocking.
void write_while_there_is_room(std::string& text, int patience_ms) {
  pollfd log{.fd = STDERR_FILENO, .events = POLLOUT};
  while (!text.empty() && ::poll(&log, 1, patience_ms) > 0) {
    std::ignore = write_all(STDERR_FILENO, "standard error", std::string_view(text).substr(0, PIPE_BUF));
    text.erase(0, PIPE_BUF);
  }
}

void log_as(std::string (*format)(const std::string&), const std::string& line) {
  static std::mutex one_at_a_time;
  static std::string unwritten;  // of the last line that was kept
  static size_t dropped = 0;
  const std::scoped_lock lock(one_at_a_time);
  write_while_there_is_room(unwritten, 0);
  if (!unwritten.empty()) {
    dropped += line.empty() ? 0U : 1U;
    return;
  }
  if (dropped > 0)
    unwritten = format(fmt::format("nothing read the log, so it lost {}", count_of(dropped, "line")));
  dropped = 0;
  if (!line.empty()) unwritten += format(line);
  write_while_there_is_room(unwritten, kLogPatienceMs);
}

}  // namespace

void log_text(const std::string& line) { log_as(as_text_line, line); }
void log_json(const std::string& line) { log_as(as_json_line, line); }

}  // namespace gpunode
