#include "base/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <mutex>
#include <thread>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/stuck_marker.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

using std::chrono::milliseconds;

constexpr int kAnswerFd = 3;
constexpr int kMarkerFd = 4;
constexpr int kFirstFreeFd = 5;
constexpr std::string_view kLastLine = "done";
constexpr size_t kMaxMessageSize = size_t{64} << 20U;
constexpr milliseconds kTimeToDie{250};

// Clear of the numbers that the worker gets, so that one dup2 cannot undo another.
UniqueFd moved_up(int fd) {
  const UniqueFd low(fd);
  return UniqueFd(low ? ::fcntl(low.get(), F_DUPFD_CLOEXEC, kFirstFreeFd) : -1);
}

struct Child {
  pid_t pid = 0;
  UniqueFd answers;
};

Result<Child> spawn(const Job& job, const UniqueFd& marker) {
  const UniqueFd request = moved_up(::memfd_create("request", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!request || ::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot start a worker");
  Child child{.answers = moved_up(ends[0])};
  const UniqueFd answers = moved_up(ends[1]);
  const Tree envelope = Tree::object({{"parent", ::getpid()}, {"request", job.request}});
  if (const Result<void> written =
          write_all(request.get(), "request", to_json(envelope, JsonStyle::one_line));
      !written) {
    return fail(written.error());
  }
  ::lseek(request.get(), 0, SEEK_SET);

  posix_spawn_file_actions_t files{};
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, request.get(), STDIN_FILENO);
  // A stuck worker must not hold our caller's pipes open, nor a driver print into our output.
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, answers.get(), kAnswerFd);
  ::posix_spawn_file_actions_adddup2(&files, marker ? marker.get() : STDOUT_FILENO, kMarkerFd);
  Strings words = {"gpunode", std::string(kWorkerCommand), job.name};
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
  const int error = ::posix_spawn(&child.pid, "/proc/self/exe", &files, &attributes,
                                  pointers_to(words).data(), job.keep_environment ? environ : nothing.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail_errno("cannot start a worker from /proc/self/exe", error);
  return child;
}

// Its wait status, if it ends in time. Never blocks on the child.
std::optional<int> reap(pid_t pid, milliseconds patience) {
  const Clock::time_point deadline = Clock::now() + patience;
  for (std::chrono::microseconds pause{20};;
       pause = std::min<std::chrono::microseconds>(pause + pause / 4, milliseconds(5))) {
    int status = 0;
    if (::waitpid(pid, &status, WNOHANG) != 0) return status;
    if (Clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

// Workers that outlived SIGKILL. One that dies later would stay a zombie for as long as this process runs.
void reap_stuck_workers(std::optional<pid_t> another = std::nullopt) {
  static std::mutex one_at_a_time;
  static std::vector<pid_t> stuck;
  const std::scoped_lock lock(one_at_a_time);
  std::erase_if(stuck, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  if (another) stuck.push_back(*another);
}

// SIGTERM first: a SIGKILL has frozen some drivers.
bool end_child(pid_t pid) {
  ::kill(pid, SIGTERM);
  if (reap(pid, kTimeToDie)) return true;
  ::kill(pid, SIGKILL);
  if (reap(pid, kTimeToDie)) return true;
  reap_stuck_workers(pid);
  return false;
}

Ending::Kind relay_messages(const Job& job, const UniqueFd& answers) {
  std::string pending;
  std::array<char, 16384> chunk{};
  while (pending.size() < kMaxMessageSize) {
    const auto left = std::chrono::ceil<milliseconds>(job.deadline() - Clock::now()).count();
    if (left <= 0) return Ending::Kind::late;
    std::array wanted = {pollfd{.fd = answers.get(), .events = POLLIN},
                         pollfd{.fd = job.nudge, .events = POLLIN}};
    ::poll(wanted.data(), wanted.size(), static_cast<int>(std::min<int64_t>(left, 60'000)));
    if (eventfd_t nudges = 0; wanted[1].revents != 0) ::eventfd_read(job.nudge, &nudges);
    if (wanted[0].revents == 0) continue;
    const ssize_t count = ::read(answers.get(), chunk.data(), chunk.size());
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    const std::string_view fresh(chunk.data(), static_cast<size_t>(count));
    pending += fresh;
    if (!contains(fresh, "\n")) continue;
    const size_t whole = pending.rfind('\n') + 1;
    for (const std::string_view line : words(std::string_view(pending).substr(0, whole), "\n")) {
      if (line == kLastLine) return Ending::Kind::finished;
      if (const Result<Tree> message = parse_json(line)) job.on_message(*message);
    }
    pending.erase(0, whole);
  }
  return Ending::Kind::crashed;
}

void send_line(const std::string& line) {
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  if (!write_all(kAnswerFd, "answer", line + "\n")) ::_exit(1);
}

}  // namespace

Ending run_job(const Job& job) {
  reap_stuck_workers();
  const bool exclusive = !job.exclusive_key.empty();
  if (exclusive && is_marked_stuck(job.exclusive_key))
    return {.kind = Ending::Kind::blocked_by_earlier, .lingers = true};
  const UniqueFd marker = exclusive ? moved_up(new_stuck_marker().release()) : UniqueFd();
  const Result<Child> child = spawn(job, marker);
  if (!child) return {.kind = Ending::Kind::not_started, .detail = child.error().message};

  Ending ending{.kind = relay_messages(job, child->answers)};
  const std::optional<int> status =
      ending.kind == Ending::Kind::late ? std::nullopt : reap(child->pid, kTimeToDie);
  if (!status) {
    ending.lingers = !end_child(child->pid);
    if (ending.lingers && marker && ending.kind != Ending::Kind::finished)
      mark_stuck(marker, job.exclusive_key);
  } else if (ending.kind == Ending::Kind::crashed) {
    ending.signal = WIFSIGNALED(*status) ? WTERMSIG(*status) : 0;
    ending.detail = ending.signal != 0 ? fmt::format("signal {}", ending.signal)
                                       : fmt::format("exit status {}", WEXITSTATUS(*status));
  }
  return ending;
}

Result<Tree> begin_work(std::string_view job_name) {
  if (::fcntl(kAnswerFd, F_SETFD, FD_CLOEXEC) != 0 || ::fcntl(STDIN_FILENO, F_GET_SEALS) < 0) {
    return fail("the worker command is for gpunode's own use");
  }
  ::fcntl(kMarkerFd, F_SETFD, FD_CLOEXEC);
  ::syscall(SYS_close_range, kFirstFreeFd, ~0U, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, fmt::format("gpunode-{}", job_name).c_str());
  // A limit of one byte turns off core files and core handlers alike.
  const rlimit no_core{.rlim_cur = 1, .rlim_max = 1};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // An arena for each GPU's thread would reserve 64 MiB of address space apiece.
  ::mallopt(M_ARENA_MAX, 2);  // NOLINT(concurrency-mt-unsafe): there is one thread yet

  Result<Tree> envelope = read_all(STDIN_FILENO, "request", kMaxMessageSize).and_then(parse_json);
  if (!envelope) return envelope;
  // The parent may have died before the signal was armed.
  if ((*envelope)["parent"].integer() != ::getppid()) return fail("the worker's parent has gone");
  return (*envelope)["request"];
}

void send_message(const Tree& message) { send_line(to_json(message, JsonStyle::one_line)); }

void finish_work() {
  send_line(std::string(kLastLine));
  ::_exit(0);  // a driver's exit handlers can hang too
}

}  // namespace gpunode
