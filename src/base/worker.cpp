#include "base/worker.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/debug.h"
#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/stuck_marker.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kTimeToDie{250};
// Without persistence mode, a process that exits shuts each GPU down first. That is slow, and not stuck.
constexpr std::chrono::seconds kSlowestExit{30};
constexpr size_t kLongestErrorLine = 300;
constexpr size_t kChunkSize = 16384;
// Enough reads to empty a full pipe, and see its end.
constexpr int kChunksOfAPipe = 5;

// Clear of the numbers that the worker gets, so that one dup2 cannot undo another.
UniqueFd moved_up(int fd) {
  UniqueFd given(fd);
  if (!given || fd > kWorkerReplyFd) return given;
  return UniqueFd(::fcntl(fd, F_DUPFD_CLOEXEC, kWorkerReplyFd + 1));
}

// The parent's end of a pipe from a worker.
class LinePipe {
 public:
  // Returns the worker's end.
  UniqueFd open() {
    std::array<int, 2> ends = {-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return {};
    fd_ = moved_up(ends[0]);
    return moved_up(ends[1]);
  }

  [[nodiscard]] pollfd readable() const { return {.fd = fd_.get(), .events = POLLIN}; }
  [[nodiscard]] bool is_closed() const { return !fd_; }
  [[nodiscard]] bool has_more() const {
    pollfd unread = readable();
    return ::poll(&unread, 1, 0) > 0;
  }

  // Reads once, and gives the lines that are now complete.
  std::string read_lines() {
    std::array<char, kChunkSize> chunk;  // NOLINT(cppcoreguidelines-pro-type-member-init): read() fills it
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_.get(), chunk.data(), chunk.size()));
    if (count <= 0 || pending_.size() > kMaxWorkerMessageSize) {
      fd_ = {};
      return {};
    }
    const std::string_view fresh(chunk.data(), static_cast<size_t>(count));
    const size_t whole = fresh.rfind('\n') + 1;
    std::string complete;
    if (whole > 0) complete = std::exchange(pending_, {}).append(fresh.substr(0, whole));
    pending_ += fresh.substr(whole);
    return complete;
  }

 private:
  UniqueFd fd_;
  std::string pending_;
};

// Workers that outlived SIGKILL. One that dies later would stay a zombie for as long as this process runs.
size_t reap_stuck_workers(std::optional<pid_t> another = std::nullopt) {
  static std::mutex one_at_a_time;
  static std::vector<pid_t> stuck;
  const std::scoped_lock lock(one_at_a_time);
  std::erase_if(stuck, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  if (another) stuck.push_back(*another);
  return stuck.size();
}

Ending ending_by_status(int status, const std::string& last_error) {
  if (!WIFSIGNALED(status)) {
    return {.kind = Ending::Kind::failed,
            .detail = last_error.empty() ? fmt::format("exit status {}", WEXITSTATUS(status)) : last_error};
  }
  const bool from_outside = WTERMSIG(status) == SIGKILL || WTERMSIG(status) == SIGTERM;
  return {.kind = from_outside ? Ending::Kind::failed : Ending::Kind::crashed,
          .detail = fmt::format("signal {}", WTERMSIG(status))};
}

class WorkerRun {
 public:
  using Take = std::function<Result<void>(const Tree&)>;

  explicit WorkerRun(const WorkerCall& call)
      : call_(&call), key_(call.exclusive_key.empty() ? call.job : call.exclusive_key) {}

  Ending run(const Tree& request, const Take& take) {
    reap_stuck_workers();
    std::optional<Ending> ending = wait_for_earlier_worker();
    if (!ending) {
      if (const Result<void> started = spawn(request); !started)
        ending = {.kind = Ending::Kind::failed, .detail = started.error().message};
    }
    if (ending) {
      debug(fmt::format("{}: {}", call_->job, describe(*ending)));
      return *ending;
    }
    tell("started");
    return end_child(relay_replies(take));
  }

 private:
  void tell(std::string_view line) const { debug(fmt::format("{}[{}]: {}", call_->job, pid_, line)); }

  [[nodiscard]] std::optional<Ending> reason_to_stop(Clock::time_point deadline) const {
    if (call_->is_dismissed()) return Ending{.kind = Ending::Kind::dismissed};
    if (deadline <= Clock::now()) return Ending{.kind = Ending::Kind::late};
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Ending> wait_for_earlier_worker() const {
    while (const std::optional<Clock::time_point> since = stuck_since(call_->root, key_)) {
      if (*since + kSlowestExit <= Clock::now()) return Ending{.kind = Ending::Kind::blocked};
      if (std::optional<Ending> ending = reason_to_stop(call_->deadline())) return ending;
      std::this_thread::sleep_for(milliseconds(50));
    }
    return std::nullopt;
  }

  Result<void> spawn(const Tree& request) {
    const UniqueFd input = moved_up(::memfd_create("request", MFD_CLOEXEC));
    const UniqueFd replies = replies_.open();
    // Not our own standard error: a stuck worker must not hold our caller's pipes open.
    const UniqueFd errors = errors_.open();
    if (!input || !replies || !errors) return fail_errno("cannot start it");
    Tree envelope = Tree::object({{"parent", ::getpid()}, {"root", call_->root}, {"request", request}});
    if (is_debugging()) envelope.append("debug_origin", debug_origin().time_since_epoch().count());
    if (Result<void> written = write_all(input.get(), "request", to_json(envelope, JsonStyle::one_line));
        !written)
      return written;
    ::lseek(input.get(), 0, SEEK_SET);

    posix_spawn_file_actions_t files{};
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, errors.get(), STDOUT_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);
    ::posix_spawn_file_actions_adddup2(&files, replies.get(), kWorkerReplyFd);
    Strings words = {"gpunode", std::string(kWorkerCommand), std::string(call_->job)};
    std::array<char*, 1> nothing = {nullptr};
    // It has to hear our SIGTERM, whatever this process blocks or ignores, and not the terminal's signals.
    posix_spawnattr_t attributes{};
    sigset_t signals{};
    ::posix_spawnattr_init(&attributes);
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigaddset(&signals, SIGTERM);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(&attributes,
                               POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
    const int error = ::posix_spawn(&pid_, "/proc/self/exe", &files, &attributes, pointers_to(words).data(),
                                    call_->keep_environment ? environ : nothing.data());
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&files);
    if (error != 0) return fail_errno("cannot start it from /proc/self/exe", error);
    return {};
  }

  void take_errors() {
    const std::string text = errors_.read_lines();
    for (const std::string_view line : lines(text)) {
      if (line.starts_with(kDebugPrefix)) {
        debug(line);
        continue;
      }
      last_error_ = shorten(line.starts_with("gpunode: ") ? cut(line, " ").second : line, kLongestErrorLine);
      tell(line);
    }
  }

  // Nothing if the worker closed the pipe without its last line.
  std::optional<Ending> relay_replies(const Take& take) {
    for (int late_reads = 0; !replies_.is_closed();) {
      const Clock::time_point deadline = call_->deadline();
      std::optional<Ending> ending = reason_to_stop(deadline);
      // Replies that came while this process was stopped, as by Ctrl-Z, were in time.
      late_reads = ending ? late_reads + 1 : 0;
      if (ending &&
          (ending->kind != Ending::Kind::late || late_reads > kChunksOfAPipe || !replies_.has_more()))
        return ending;
      const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
      std::array wanted = {replies_.readable(), errors_.readable(),
                           pollfd{.fd = call_->wakeup_fd, .events = POLLIN}};
      ::poll(wanted.data(), wanted.size(), static_cast<int>(std::clamp<int64_t>(left, 0, 60'000)));
      if (eventfd_t wakeups = 0; wanted[2].revents != 0) ::eventfd_read(call_->wakeup_fd, &wakeups);
      if (wanted[1].revents != 0) take_errors();
      const std::string text = wanted[0].revents != 0 ? replies_.read_lines() : "";
      for (const std::string_view line : words(text, "\n")) {
        if (line == kWorkerLastLine) return Ending();
        if (const Result<void> taken = parse_json(line).and_then(take); !taken)
          return Ending{.kind = Ending::Kind::failed, .detail = "its reply " + taken.error().message};
      }
    }
    return std::nullopt;
  }

  // Its wait status, if it ends in time. Never blocks on the child.
  [[nodiscard]] std::optional<int> reap(int signal) const {
    if (signal != 0) ::kill(pid_, signal);
    const Clock::time_point deadline = Clock::now() + kTimeToDie;
    for (std::chrono::microseconds pause{20};;
         pause = std::min<std::chrono::microseconds>(pause + pause / 4, milliseconds(5))) {
      int status = 0;
      if (::waitpid(pid_, &status, WNOHANG) != 0) return status;
      if (Clock::now() >= deadline) return std::nullopt;
      std::this_thread::sleep_for(pause);
    }
  }

  Ending end_child(const std::optional<Ending>& known) {
    const Clock::time_point start = Clock::now();
    std::optional<int> status = !known || known->is_finished() ? reap(0) : std::nullopt;
    // SIGTERM first: a SIGKILL has frozen some drivers.
    for (const int signal : {SIGTERM, SIGKILL}) status = status ? status : reap(signal);
    for (int chunk = 0; chunk < kChunksOfAPipe && errors_.has_more(); ++chunk) take_errors();
    Ending ending = known ? *known : ending_by_status(status.value_or(SIGKILL), last_error_);
    if (!status) {
      reap_stuck_workers(pid_);
      if (!ending.is_finished() && ending.kind != Ending::Kind::dismissed)
        mark_stuck(call_->root, key_, pid_);
    }
    tell(fmt::format("{}, and {} in {:.1f} ms", ending.is_finished() ? "finished" : describe(ending),
                     status ? "exited" : "did not exit", milliseconds_since(start)));
    return ending;
  }

  const WorkerCall* call_;
  std::string key_;
  pid_t pid_ = 0;
  LinePipe replies_, errors_;
  std::string last_error_;
};

}  // namespace

std::string describe(const Ending& ending) {
  switch (ending.kind) {
    case Ending::Kind::finished:
      return "the worker finished";
    case Ending::Kind::dismissed:
      return "the worker was no longer needed";
    case Ending::Kind::late:
      return "the worker did not finish in time";
    case Ending::Kind::crashed:
      return fmt::format("the worker crashed ({})", ending.detail);
    case Ending::Kind::failed:
      return fmt::format("the worker failed ({})", ending.detail);
    case Ending::Kind::blocked:
      break;
  }
  return "an earlier worker is stuck in the kernel and cannot be killed, so no other was started";
}

bool has_stuck_workers() { return reap_stuck_workers() > 0; }

Ending run_worker(const WorkerCall& call, const Tree& request,
                  const std::function<Result<void>(const Tree&)>& take) {
  return WorkerRun(call).run(request, take);
}

}  // namespace gpunode
