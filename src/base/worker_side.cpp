#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <exception>
#include <mutex>

#include "base/debug.h"
#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/orphaned_worker.h"
#include "base/process.h"
#include "base/worker.h"

namespace gpunode {
namespace {

std::atomic<bool>& is_worker() {
  static std::atomic<bool> flag = false;
  return flag;
}

void send_line(const std::string& line) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!write_all(kWorkerReplyFd, "reply", line + "\n")) end_as_orphan();
}

[[noreturn]] void fail_work(std::string_view reason) {
  std::ignore = write_all(STDERR_FILENO, "standard error", fmt::format("{}\n", reason));
  ::_exit(1);
}

// Otherwise an exception in a thread would abort the worker, which would look like a crash of the driver.
[[noreturn]] void report_exception() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    fail_work(error.what());
  }
  fail_work("an unknown error");
}

}  // namespace

Result<Work> begin_work(std::string_view job) {
  if (::fcntl(kWorkerReplyFd, F_SETFD, FD_CLOEXEC) != 0 || ::fcntl(STDIN_FILENO, F_GET_SEALS) < 0) {
    return fail("the worker command is for gpunode's own use");
  }
  is_worker() = true;
  std::set_terminate(report_exception);
  close_descriptors_from(kWorkerReplyFd + 1);
  ::prctl(PR_SET_NAME, fmt::format("gpunode-{}", job).c_str());
  // A limit of one byte turns off core files and core handlers alike.
  const rlimit no_core{.rlim_cur = 1, .rlim_max = 1};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // An arena for each GPU's thread would reserve 64 MiB of address space apiece.
  ::mallopt(M_ARENA_MAX, 2);  // NOLINT(concurrency-mt-unsafe): no other thread has started

  ::lseek(STDIN_FILENO, 0, SEEK_SET);
  const Result<Tree> envelope = read_all(STDIN_FILENO, "request", kMaxWorkerMessageSize).and_then(parse_json);
  if (!envelope) return fail(envelope.error());
  const std::string& root = (*envelope)["root"].text();
  if (job == kStopOrphanJob) return fail(stop_orphan(root, (*envelope)["exclusive_key"].text()));
  watch_for_parent_death();
  if (const std::optional<int64_t> origin = (*envelope)["debug_origin"].integer())
    enable_debug(Clock::time_point(Clock::duration(*origin)), fmt::format("{}[{}]", job, ::getpid()));
  return Work{.root = root, .request = (*envelope)["request"]};
}

void send_message(const Tree& message) { send_line(to_json(message, JsonStyle::one_line)); }

void finish_work() {
  send_line(std::string(kWorkerLastLine));
  ::_exit(0);  // a driver's exit handlers can hang too
}

void end_worker_if_starved(const Error& error) {
  if (is_worker() && (error.code == EMFILE || error.code == ENFILE || error.code == ENOMEM))
    fail_work(error.message);
}

}  // namespace gpunode
