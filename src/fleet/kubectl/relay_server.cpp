#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <tuple>

#include "base/codec.h"
#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "fleet/kubectl/relay.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kSignOfLifePeriod{2};
// A burn-in that is told to end still writes its report.
constexpr std::chrono::seconds kTimeToWindUp{45};
constexpr int kServerPollMilliseconds = 50;

bool send_frame(const Tree& frame) {
  return write_all(STDOUT_FILENO, "the caller", kFrameMark + to_json(frame, JsonStyle::one_line) + "\n")
      .has_value();
}

// "" at the end of the input.
std::string read_from_caller() {
  std::string piece(size_t{1} << 16U, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, piece.data(), piece.size()));
  piece.resize(static_cast<size_t>(std::max<ssize_t>(count, 0)));
  return piece;
}

// The caller sends nothing more until it has seen a frame.
Result<RelayRequest> read_relay_request() {
  std::string line;
  while (!line.ends_with('\n')) {
    const std::string piece = read_from_caller();
    line += piece;
    if (piece.empty() || line.size() > kMaxRelayedSize)
      return fail("`kubectl gpunode` sent no whole request");
  }
  RelayRequest request;
  return parse_json(line).and_then([&](const Tree& tree) { return decode(tree, request); }).map([&] {
    return request;
  });
}

// The pod is privileged and has the node's PIDs, so its first process is the node's.
Result<void> enter_node(const NodeEntry& node) {
  std::vector<UniqueFd> namespaces;
  for (const char* kind : {"ipc", "uts", "net", "mnt"}) {
    const std::string path = join_path(node.root, fmt::format("proc/1/ns/{}", kind));
    if (!namespaces.emplace_back(::open(path.c_str(), O_RDONLY | O_CLOEXEC)))
      return fail_errno("cannot enter the node: " + path);
  }
  for (const UniqueFd& one : namespaces) {
    if (::setns(one.get(), 0) != 0) return fail_errno("cannot enter the node");
  }
  const std::string path = (node.program.empty() ? "" : parent_of(node.program) + ":") +
                           "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  // NOLINTBEGIN(concurrency-mt-unsafe): the relay has no other thread
  ::clearenv();
  ::setenv("PATH", path.c_str(), 1);
  ::setenv("HOME", "/root", 1);
  // NOLINTEND(concurrency-mt-unsafe)
  return {};
}

class RelayedChild {
 public:
  explicit RelayedChild(const RelayRequest& request) : request_(&request) {}

  // Returns the last frame.
  Result<Tree> run(const Strings& command) {
    Result<ChildProcess> process = start(command);
    if (!process) return fail(process.error());
    // gpunode ends its own workers, after it has taken their results.
    const int status = follow(*process, command.front() == "gpunode" ? process->pid() : -process->pid());
    Strings written(files_.size());
    for (size_t at = 0; at < written.size(); ++at) {
      if (!request_->files[at].empty()) continue;
      Result<std::string> content = read_all(files_[at].get(), "a file for the caller", kMaxRelayedSize);
      if (!content) return fail(content.error());
      written[at] = std::move(*content);
    }
    return Tree::object({{"files", written},
                         {"exit_code", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status)}});
  }

 private:
  Result<ChildProcess> start(const Strings& command) {
    std::array<int, 2> ends = {-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("pipe");
    const UniqueFd input_end(ends[0]);
    input_ = UniqueFd(ends[1]);
    ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    const UniqueFd output_end = output_.open();
    const UniqueFd errors_end = errors_.open();
    if (!output_end || !errors_end) return fail_errno("pipe");
    std::vector<int> descriptors = {request_->caller.has_terminal ? input_end.get() : ChildProcess::kDevNull,
                                    output_end.get(), errors_end.get()};
    for (const std::string& content : request_->files) {
      const int file = files_.emplace_back(::memfd_create("relayed", MFD_CLOEXEC)).get();
      if (file < 0) return fail_errno("memfd_create");
      if (const Result<void> written = write_all(file, "the caller's file", content); !written)
        return fail(written.error());
      descriptors.push_back(file);
    }
    const auto start_as = [&](const std::string& program) {
      return ChildProcess::start({.program = program, .arguments = command, .group = ProcessGroup::own},
                                 descriptors);
    };
    if (!request_->on_node) return start_as(kOwnProgram);
    Result<ChildProcess> started = start_as(command.front());
    if (started || command.front() != "gpunode") return started;
    // An agent that only watches has put no copy on the node.
    return start_as(kOwnProgram);
  }

  // Waits a moment, and passes on what has come.
  void pass_on(bool has_exited) {
    std::array entries = {output_.poll_entry(), errors_.poll_entry(),
                          pollfd{.fd = input_ ? STDIN_FILENO : -1, .events = POLLIN}};
    const bool is_quiet =
        ::poll(entries.data(), entries.size(), has_exited ? 0 : kServerPollMilliseconds) == 0;
    if (entries[0].revents != 0) output_.read();
    if (entries[1].revents != 0) errors_.read();
    if (entries[2].revents != 0) take_typed(read_from_caller());
    Tree frame = Tree::object();
    for (const auto& [name, pipe] : {std::pair("errors", &errors_), std::pair("output", &output_)}) {
      // A question ends in no newline. Other lines stay whole, so that no character is cut in two.
      const bool takes_all = has_exited || is_quiet || pipe->buffered() > kMaxRelayedSize / 16;
      if (const std::string text = takes_all ? pipe->take_all() : pipe->take_whole_lines(); !text.empty())
        frame.append(name, text);
    }
    if (frame.members().empty() && Clock::now() < next_sign_) return;
    next_sign_ = Clock::now() + kSignOfLifePeriod;
    if (!send_frame(frame)) take_typed("");
  }

  void take_typed(const std::string& typed) {
    if (typed.empty()) input_ = {};
    if (typed.empty() ? !request_->outlives_caller : typed.find(kStopMark) != std::string::npos) {
      is_unwanted_ = true;
    } else if (input_) {
      std::ignore = write_all(input_.get(), "the command", typed);
    }
  }

  // Returns the wait status. `target` is as kill() takes it.
  int follow(ChildProcess& process, pid_t target) {
    std::optional<Clock::time_point> end;
    while (!end || Clock::now() < *end) {
      const std::optional<int> status = process.wait_until(Clock::time_point());
      pass_on(status.has_value());
      if (status) return *status;
      if (end || !is_unwanted_) continue;
      ::kill(target, SIGTERM);
      end = Clock::now() + kTimeToWindUp;
    }
    return process.stop().value_or(SIGKILL);
  }

  const RelayRequest* request_;
  UniqueFd input_;  // open until the caller's input ends
  OutputPipe output_, errors_;
  std::vector<UniqueFd> files_;  // in memory, since the pod's root is read-only
  Clock::time_point next_sign_;
  bool is_unwanted_ = false;
};

}  // namespace

Result<void> serve_relay(const Strings& command) {
  const Result<RelayRequest> request = read_relay_request();
  if (!request) return fail(request.error());
  if (command.empty()) return fail("`kubectl gpunode` named no command");
  if (const std::optional<NodeEntry>& node = request->on_node) {
    if (const Result<void> entered = enter_node(*node); !entered) return fail(entered.error());
  }
  set_remote_caller(request->caller);
  return RelayedChild(*request).run(command).map([](const Tree& frame) { send_frame(frame); });
}

}  // namespace gpunode
