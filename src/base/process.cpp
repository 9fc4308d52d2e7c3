#include "base/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>
#include <utility>

#include "base/format.h"
#include "base/interruption.h"
#include "base/path.h"

namespace gpunode {
namespace {

constexpr std::chrono::milliseconds kPollTime{20};

// Asks often at first, since most processes exit within microseconds of closing their pipes.
bool poll_until(Clock::time_point deadline, const std::function<bool()>& is_done) {
  for (std::chrono::microseconds pause{20}; !is_done();
       pause = std::min<std::chrono::microseconds>(pause + pause / 4, std::chrono::milliseconds(5))) {
    if (Clock::now() >= deadline) return is_done();
    std::this_thread::sleep_for(pause);
  }
  return true;
}

// Without this list, a child that exits long after SIGKILL would stay a zombie for as long as we run.
size_t reap_unkillable_children(std::optional<pid_t> another = std::nullopt) {
  static std::mutex mutex;
  static std::vector<pid_t> children;
  const std::scoped_lock lock(mutex);
  std::erase_if(children, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
  if (another) children.push_back(*another);
  return children.size();
}

// The child must act on SIGTERM and SIGPIPE, whatever this process blocks or ignores.
void set_spawn_attributes(posix_spawnattr_t& attributes, ProcessGroup group) {
  sigset_t signals{};
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGPIPE);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  const int group_flag = group == ProcessGroup::own           ? POSIX_SPAWN_SETPGROUP
                         : group == ProcessGroup::own_session ? POSIX_SPAWN_SETSID
                                                              : 0;
  ::posix_spawnattr_setflags(&attributes,
                             static_cast<short>(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | group_flag));
}

void pass_lines(const std::string& text, const RunOptions& options) {
  for (const std::string_view line : lines(text)) options.on_line(line);
}

// Returns the wait status.
Result<int> read_until_exit(ChildProcess& child, std::string_view name, OutputPipe& output,
                            OutputPipe& errors, const RunOptions& options) {
  const Clock::time_point deadline = Clock::now() + to_duration(options.timeout);
  while (true) {
    // The end of the pipes is not enough to wait for: a process that the child left behind may hold them
    // open.
    const bool are_closed = output.is_closed() && errors.is_closed();
    const bool is_late = Clock::now() >= deadline;
    const std::optional<int> status =
        child.wait_until(are_closed ? std::min(deadline, Clock::now() + kPollTime) : Clock::time_point());
    std::array entries = {output.poll_entry(), errors.poll_entry()};
    ::poll(entries.data(), entries.size(),
           status || is_late || are_closed ? 0 : static_cast<int>(kPollTime.count()));
    if (entries[0].revents != 0) output.read();
    if (entries[1].revents != 0) errors.read();
    if (options.on_line) pass_lines(output.take_whole_lines(), options);
    if (output.buffered() + errors.buffered() > options.max_output) {
      return fail(fmt::format("{} printed more than the limit of {}", name, format_bytes(options.max_output)),
                  EFBIG);
    }
    if (status) return *status;
    if (is_interrupted(options.interruption)) return fail(fmt::format("{} was interrupted", name), EINTR);
    if (is_late)
      return fail(fmt::format("{} did not end in {:g} s", name, options.timeout.count()), ETIMEDOUT);
  }
}

}  // namespace

Result<ChildProcess> ChildProcess::start(Command command, const std::vector<int>& descriptors) {
  reap_unkillable_children();
  const auto count = static_cast<int>(descriptors.size());
  // A source whose number the child needs is copied out of the way, so that one dup2 cannot undo another.
  std::vector<int> sources = descriptors;
  std::vector<UniqueFd> copies;
  for (int& source : sources) {
    if (source == kDevNull || source >= count) continue;
    source = copies.emplace_back(::fcntl(source, F_DUPFD_CLOEXEC, count)).get();
    if (source < 0) return fail_errno(command.program);
  }
  posix_spawn_file_actions_t files{};
  ::posix_spawn_file_actions_init(&files);
  for (int target = 0; const int source : sources) {
    if (source == kDevNull) {
      ::posix_spawn_file_actions_addopen(&files, target++, "/dev/null", O_RDWR, 0);
    } else {
      ::posix_spawn_file_actions_adddup2(&files, source, target++);
    }
  }
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  set_spawn_attributes(attributes, command.group);
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, command.program.c_str(), &files, &attributes,
                                   pointers_to(command.arguments).data(),
                                   command.environment ? pointers_to(*command.environment).data() : environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return fail_errno("cannot run " + command.program, error);
  return ChildProcess(pid, command.group != ProcessGroup::inherited);
}

bool ChildProcess::has_exited() {
  if (int status = 0; !status_ && ::waitpid(pid_, &status, WNOHANG) != 0) status_ = status;
  return status_.has_value();
}

std::optional<int> ChildProcess::wait_until(Clock::time_point deadline) {
  poll_until(deadline, [this] { return has_exited(); });
  return status_;
}

std::optional<int> ChildProcess::stop() {
  if (!stop_process(leads_group_ ? -pid_ : pid_, [this] { return has_exited(); }))
    reap_unkillable_children(pid_);
  return status_;
}

bool stop_process(pid_t target, const std::function<bool()>& has_exited) {
  const auto exits_on = [&](int signal) {
    ::kill(target, signal);
    return poll_until(Clock::now() + kTimeToExit, has_exited);
  };
  // SIGTERM comes first, because a SIGKILL has frozen some drivers.
  return has_exited() || exits_on(SIGTERM) || exits_on(SIGKILL);
}

size_t count_unkillable_children() { return reap_unkillable_children(); }

UniqueFd OutputPipe::open() {
  std::array<int, 2> ends = {-1, -1};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return {};
  fd_ = UniqueFd(ends[0]);
  return UniqueFd(ends[1]);
}

bool OutputPipe::is_readable() const {
  pollfd entry = poll_entry();
  return ::poll(&entry, 1, 0) > 0;
}

void OutputPipe::read() {
  int available = 0;
  if (::ioctl(fd_.get(), FIONREAD, &available) != 0 || available <= 0) {
    fd_ = {};
    return;
  }
  const size_t old_size = buffer_.size();
  buffer_.resize(old_size + static_cast<size_t>(available));
  const ssize_t count = ::read(fd_.get(), &buffer_[old_size], static_cast<size_t>(available));
  buffer_.resize(old_size + static_cast<size_t>(std::max<ssize_t>(count, 0)));
  if (const size_t end = std::string_view(buffer_).substr(old_size).rfind('\n');
      end != std::string_view::npos)
    whole_lines_size_ = old_size + end + 1;
}

std::string OutputPipe::take_whole_lines() {
  if (whole_lines_size_ == 0) return {};
  std::string text = std::exchange(buffer_, buffer_.substr(whole_lines_size_));
  text.resize(std::exchange(whole_lines_size_, 0));
  return text;
}

std::string OutputPipe::take_all() {
  whole_lines_size_ = 0;
  return std::exchange(buffer_, {});
}

Result<CommandResult> run_command(Command command, const RunOptions& options) {
  const std::string name(base_name(command.program));
  OutputPipe output;
  OutputPipe errors;
  Result<ChildProcess> child = [&]() -> Result<ChildProcess> {
    const UniqueFd output_end = output.open();
    const UniqueFd errors_end = errors.open();
    if (!output_end || !errors_end) return fail_errno("cannot run " + command.program);
    return ChildProcess::start(std::move(command), {ChildProcess::kDevNull, output_end.get(),
                                                    (options.merge_errors ? output_end : errors_end).get()});
  }();
  if (!child) return fail(child.error());
  const Result<int> status = read_until_exit(*child, name, output, errors, options);
  if (!status) {
    while (options.coax && options.coax() && !child->wait_until(Clock::now() + 2 * kTimeToExit)) {
    }
    child->stop();
    return fail(status.error());
  }
  if (options.on_line) pass_lines(output.take_all(), options);
  return CommandResult{.exit_code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status),
                       .output = output.take_all(),
                       .errors = errors.take_all()};
}

// close_range() would be shorter, but kernels before 5.9 lack it.
void close_descriptors_from(int first) {
  DIR* directory = ::opendir("/proc/self/fd");
  if (directory == nullptr) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this DIR
  while (const dirent* entry = ::readdir(directory)) {
    const auto fd = static_cast<int>(to_integer(static_cast<const char*>(entry->d_name)).value_or(-1));
    if (fd >= first && fd != ::dirfd(directory)) ::close(fd);
  }
  ::closedir(directory);
}

}  // namespace gpunode
