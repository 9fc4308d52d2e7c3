#include "fleet/kubectl/relay.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/process.h"

namespace gpunode {
namespace {

constexpr int kRelayPollMilliseconds = 50;

// One `kubectl exec`.
class RelaySession {
 public:
  RelaySession(const Kubectl& kubectl, const RelayCall& call) : kubectl_(&kubectl), call_(&call) {}

  Result<RelayResult> run(const Strings& arguments) {
    Result<ChildProcess> child = start(arguments);
    if (!child) return fail(child.error());
    const Result<int> status = follow(*child);
    if (!status) child->stop();
    if (has_ended_) return result_;
    if (!status) return fail(status.error());
    const CommandResult plain{.exit_code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 128,
                              .errors = errors_.take_all()};
    if (has_begun_) return fail("the connection was lost: " + last_kubectl_error(plain), EIO);
    if (!has_output_) return fail(error_of_exec(plain));
    // No relay took part, so kubectl's exit code is the command's.
    result_.exit_code = plain.exit_code;
    return result_;
  }

 private:
  Result<ChildProcess> start(const Strings& arguments) {
    std::array<int, 2> ends = {-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot run kubectl");
    const UniqueFd input_end(ends[0]);
    input_ = UniqueFd(ends[1]);
    ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    unsent_ = to_json(encode(call_->request), JsonStyle::one_line) + "\n";
    const UniqueFd output_end = output_.open();
    const UniqueFd errors_end = errors_.open();
    if (!output_end || !errors_end) return fail_errno("cannot run kubectl");
    Command command = kubectl_->command(arguments);
    // After Ctrl-C, kubectl has to stay and bring the command's last words.
    if (call_->interruption != nullptr) command.group = ProcessGroup::own;
    return ChildProcess::start(std::move(command), {input_end.get(), output_end.get(), errors_end.get()});
  }

  // Waits a moment, and passes on what has come from either side. Returns whether the node was heard.
  bool exchange(bool has_exited) {
    const bool takes_answers = input_ && has_begun_ && call_->request.caller.has_terminal;
    std::array entries = {output_.poll_entry(), errors_.poll_entry(),
                          pollfd{.fd = unsent_.empty() ? -1 : input_.get(), .events = POLLOUT},
                          pollfd{.fd = takes_answers ? STDIN_FILENO : -1, .events = POLLIN}};
    ::poll(entries.data(), entries.size(), has_exited ? 0 : output_.is_closed() ? 1 : kRelayPollMilliseconds);
    if (entries[0].revents != 0) output_.read();
    if (entries[1].revents != 0) errors_.read();
    if (entries[2].revents != 0) send();
    if (entries[3].revents != 0) take_answer();
    take_lines(has_exited ? output_.take_all() : output_.take_whole_lines());
    return entries[0].revents != 0;
  }

  // Returns kubectl's wait status.
  Result<int> follow(ChildProcess& child) {
    const Clock::duration timeout = to_duration(Seconds(kubectl_->timeout_seconds));
    for (Clock::time_point deadline = Clock::now() + timeout; Clock::now() < deadline;) {
      const std::optional<int> status = child.wait_until(Clock::time_point());
      // The time that our own reader took is not the node's.
      if (exchange(status.has_value()) && !call_->is_brief) deadline = Clock::now() + timeout;
      if (output_.buffered() + errors_.buffered() + result_.output.size() + result_.errors.size() >
          kMaxRelayedSize)
        return fail(fmt::format("the answer is larger than {}", format_bytes(kMaxRelayedSize)), EFBIG);
      if (status) return *status;
      if (has_ended_) input_ = {};
      if (!is_interrupted(call_->interruption)) continue;
      if (!has_begun_) return fail("interrupted", EINTR);
      ask_to_stop();
    }
    return fail(fmt::format("no answer within {} s", kubectl_->timeout_seconds), ETIMEDOUT);
  }

  void ask_to_stop() {
    if (!std::exchange(is_stopping_, true)) unsent_ += kStopMark;
  }

  void send() {
    const ssize_t count = ::write(input_.get(), unsent_.data(), unsent_.size());
    if (count >= 0 || errno != EAGAIN)
      unsent_.erase(0, count < 0 ? unsent_.size() : static_cast<size_t>(count));
  }

  void take_answer() {
    std::array<char, 256> typed{};
    const ssize_t count = ::read(STDIN_FILENO, typed.data(), typed.size());
    if (count > 0) unsent_.append(typed.data(), static_cast<size_t>(count));
    if (count <= 0) input_ = {};
  }

  void pass(const std::function<bool(const std::string&)>& show, std::string& kept, const std::string& text) {
    if (!show) kept += text;
    if (show && !text.empty() && !show(text)) ask_to_stop();
  }

  void take_lines(std::string_view text) {
    while (!text.empty()) {
      const auto [plain, rest] = cut(text, std::string_view(&kFrameMark, 1));
      has_output_ = has_output_ || !plain.empty();
      pass(call_->on_output, result_.output, std::string(plain));
      const auto [line, after] = cut(rest, "\n");
      if (const Result<Tree> frame = parse_json(line)) take_frame(*frame);
      text = after;
    }
  }

  void take_frame(const Tree& frame) {
    has_begun_ = true;
    pass(call_->on_output, result_.output, frame["output"].text());
    pass(call_->on_errors, result_.errors, frame["errors"].text());
    const std::optional<int64_t> code = frame["exit_code"].integer();
    if (!code) return;
    has_ended_ = true;
    result_.exit_code = static_cast<uint8_t>(*code);
    result_.files = frame["files"].texts();
  }

  const Kubectl* kubectl_;
  const RelayCall* call_;
  UniqueFd input_;
  std::string unsent_;
  OutputPipe output_, errors_;
  RelayResult result_;
  bool has_begun_ = false, has_ended_ = false, has_output_ = false, is_stopping_ = false;
};

}  // namespace

std::string relayed_file_path(size_t index) { return fmt::format("/proc/self/fd/{}", index + 3); }

Result<RelayResult> relay_to_agent(const Kubectl& kubectl, const ClusterNode& node, RelayCall call) {
  if (!node.agent_problem.empty()) return fail(node.agent_problem, EIO);
  call.request.caller.node = node.name;
  if (call.request.on_node) {
    const std::string root = option_value(node.agent_flags, {"--root"});
    // The hook's path is the node's own copy of gpunode.
    call.request.on_node = NodeEntry{.root = root.empty() ? "/" : root,
                                     .program = option_value(node.agent_flags, {"--hook-path"})};
  }
  const auto run = [&](const Strings& command) {
    return RelaySession(kubectl, call).run(exec_in_agent(node, command, true));
  };
  Strings relayed = {"gpunode", "relay", "--"};
  relayed.insert(relayed.end(), call.command.begin(), call.command.end());
  Result<RelayResult> result = run(relayed);
  // An agent of an earlier release knows no relay. It can still run what is brief and names no file.
  if (result || result.error().code != EINVAL) return result;
  if (call.is_brief && call.request.files.empty()) return run(call.command);
  return fail("its agent is too old for this: " + result.error().message, EIO);
}

}  // namespace gpunode
