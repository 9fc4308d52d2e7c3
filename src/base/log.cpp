#include "base/log.h"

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

constexpr size_t kMostHeldLogBytes = size_t{16} << 10U;

struct DaemonLog {
  std::mutex mutex;
  LogFormat format = LogFormat::text;
  std::string held;
  size_t dropped = 0;

  void hold(const std::string& line) {
    if (format == LogFormat::text) {
      held += "gpunode: " + printable(line) + "\n";
    } else {
      held += to_json(Tree::object({{"time", format_time(std::time(nullptr))}, {"msg", line}}),
                      JsonStyle::one_line) +
              "\n";
    }
  }

  // A pipe or a socket that polls as writable takes PIPE_BUF bytes without blocking.
  void write_held(int timeout_ms) {
    pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
    while (!held.empty() && ::poll(&output, 1, timeout_ms) > 0) {
      std::ignore = write_all(STDERR_FILENO, "standard error", std::string_view(held).substr(0, PIPE_BUF));
      held.erase(0, PIPE_BUF);
      if (held.empty() && dropped > 0)
        hold(fmt::format("nothing read the log, so it lost {}", count_of(std::exchange(dropped, 0), "line")));
    }
  }
};

DaemonLog& daemon_log() {
  static DaemonLog log;
  return log;
}

}  // namespace

void set_log_format(LogFormat format) {
  const std::scoped_lock lock(daemon_log().mutex);
  daemon_log().format = format;
}

void log_line(const std::string& line) {
  DaemonLog& log = daemon_log();
  const std::scoped_lock lock(log.mutex);
  log.write_held(0);
  if (log.dropped > 0 || log.held.size() > kMostHeldLogBytes) {
    ++log.dropped;
    return;
  }
  log.hold(line);
  log.write_held(0);
}

void flush_log(std::chrono::milliseconds timeout) {
  const std::scoped_lock lock(daemon_log().mutex);
  daemon_log().write_held(static_cast<int>(timeout.count()));
}

}  // namespace gpunode
