#pragma once

#include <poll.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "base/text.h"
#include "base/unique_fd.h"

// The one way to start another process. No shell is involved, and no wait is unbounded: a process that is
// stuck in the kernel outlives even SIGKILL. Safe in several threads.
namespace gpunode {

constexpr const char* kOwnProgram = "/proc/self/exe";

class Interruption;

enum class ProcessGroup : uint8_t {
  inherited,
  own,          // the terminal's signals do not reach it, and stop() also signals its children
  own_session,  // the same, and it has no terminal
};

struct Command {
  std::string program;                 // a name without a slash is looked up in PATH
  Strings arguments;                   // starting with argv[0]
  std::optional<Strings> environment;  // by default this process's
  ProcessGroup group = ProcessGroup::inherited;
};

// Destroying the object leaves the process running.
class ChildProcess {
 public:
  static constexpr int kDevNull = -1;

  // The child's descriptor N is a copy of `descriptors[N]`.
  [[nodiscard]] static Result<ChildProcess> start(Command command, const std::vector<int>& descriptors);

  [[nodiscard]] pid_t pid() const { return pid_; }
  // The wait status, or std::nullopt if it is still running at the deadline.
  std::optional<int> wait_until(Clock::time_point deadline);
  // Ends it by stop_process(). If it survives, count_unkillable_children() reaps it later.
  std::optional<int> stop();

 private:
  ChildProcess(pid_t pid, bool leads_group) : pid_(pid), leads_group_(leads_group) {}
  bool has_exited();

  pid_t pid_;
  bool leads_group_;
  std::optional<int> status_;
};

// How long a process gets to exit after each signal.
constexpr std::chrono::milliseconds kTimeToExit{250};
// Sends SIGTERM and then SIGKILL to `target`, as kill() takes it. False if the process survives both.
bool stop_process(pid_t target, const std::function<bool()>& has_exited);
// The children that survived stop() and still exist. Reaps those that have exited since.
size_t count_unkillable_children();

// The reading end of a pipe from a child, with what has been read and not yet taken.
class OutputPipe {
 public:
  // Returns the child's end, which is not open after an error.
  UniqueFd open();

  [[nodiscard]] pollfd poll_entry() const { return {.fd = fd_.get(), .events = POLLIN}; }
  [[nodiscard]] bool is_closed() const { return !fd_; }
  [[nodiscard]] bool is_readable() const;
  [[nodiscard]] size_t buffered() const { return buffer_.size(); }

  // Reads all that the pipe holds now, or closes it at its end. Call it only when the pipe is readable.
  void read();
  std::string take_whole_lines();
  std::string take_all();

 private:
  UniqueFd fd_;
  std::string buffer_;
  size_t whole_lines_size_ = 0;
};

struct RunOptions {
  Seconds timeout{};
  size_t max_output = size_t{1} << 20U;  // bytes held in memory, of both streams together
  bool merge_errors = false;             // standard error goes into the output
  // If set, it gets each line of the output that is not empty, and the output is not kept.
  std::function<void(std::string_view)> on_line;
  const Interruption* interruption = nullptr;
  // Before a command is stopped, this is called for as long as it returns true and the command runs. It may
  // get the command to end by itself.
  std::function<bool()> coax;
};

struct CommandResult {
  int exit_code = 0;  // 128 + N after signal N, as in a shell
  std::string output, errors;
};

// Runs the command to its end, with nothing on standard input. If it is late (ETIMEDOUT), prints too much
// (EFBIG) or is interrupted (EINTR), it is stopped, which takes up to half a second. Errors name the program.
[[nodiscard]] Result<CommandResult> run_command(Command command, const RunOptions& options);

// Closes every descriptor from `first` up. Call it before any thread starts.
void close_descriptors_from(int first);

}  // namespace gpunode
