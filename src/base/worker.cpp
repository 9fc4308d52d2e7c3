#include "base/worker.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <thread>

#include "base/debug.h"
#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/process.h"
#include "base/stuck_marker.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

using std::chrono::milliseconds;

// Without persistence mode, a process that exits shuts each GPU down first. So a worker may
// take this long to exit without being stuck.
constexpr std::chrono::seconds kSlowestExit{30};
constexpr size_t kLongestErrorLine = 300;
// One read empties the pipe, and a second sees its end.
constexpr int kMaxLateReads = 2;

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
    count_unkillable_children();  // reaps them
    if (const std::optional<Ending> ending = wait_for_earlier_worker()) return not_started(*ending);
    Result<ChildProcess> child = spawn(request);
    if (!child) return not_started({.kind = Ending::Kind::failed, .detail = child.error().message});
    pid_ = child->pid();
    log("started");
    return end_child(*child, relay_replies(take));
  }

 private:
  void log(std::string_view line) const { debug(fmt::format("{}[{}]: {}", call_->job, pid_, line)); }

  [[nodiscard]] Ending not_started(Ending ending) const {
    debug(fmt::format("{}: {}", call_->job, describe(ending)));
    return ending;
  }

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

  Result<ChildProcess> spawn(const Tree& request) {
    const UniqueFd input(::memfd_create("request", MFD_CLOEXEC));
    const UniqueFd replies = replies_.open();
    // The worker does not inherit our standard error: if it got stuck, it would hold our caller's pipe open.
    const UniqueFd errors = errors_.open();
    if (!input || !replies || !errors) return fail_errno("cannot start it");
    Tree envelope = Tree::object({{"root", call_->root}, {"exclusive_key", key_}, {"request", request}});
    if (is_debugging()) envelope.append("debug_origin", debug_origin().time_since_epoch().count());
    const Result<void> written = write_all(input.get(), "request", to_json(envelope, JsonStyle::one_line));
    if (!written) return fail(written.error());
    return ChildProcess::start(
        {.program = kOwnProgram,
         .arguments = {"gpunode", std::string(kWorkerCommand), std::string(call_->job)},
         .environment = call_->keep_environment ? std::nullopt : std::optional(Strings()),
         .group = ProcessGroup::own},
        {input.get(), errors.get(), errors.get(), replies.get()});
  }

  void take_errors() {
    errors_.read();
    const std::string text =
        errors_.buffered() > kMaxWorkerMessageSize ? errors_.take_all() : errors_.take_whole_lines();
    for (const std::string_view line : lines(text)) {
      if (line.starts_with(kDebugPrefix)) {
        debug(line);
        continue;
      }
      last_error_ = shorten(line.starts_with("gpunode: ") ? cut(line, " ").second : line, kLongestErrorLine);
      log(line);
    }
  }

  // The Ending, if these replies end the work.
  std::optional<Ending> take_replies(const Take& take) {
    const auto bad_reply = [](const std::string& problem) {
      return Ending{.kind = Ending::Kind::failed, .detail = "its reply " + problem};
    };
    replies_.read();
    const std::string text = replies_.take_whole_lines();
    for (const std::string_view line : words(text, "\n")) {
      if (line == kWorkerLastLine) return Ending();
      if (const Result<void> taken = parse_json(line).and_then(take); !taken)
        return bad_reply(taken.error().message);
    }
    if (replies_.buffered() > kMaxWorkerMessageSize)
      return bad_reply("is larger than the limit of " + format_bytes(kMaxWorkerMessageSize));
    return std::nullopt;
  }

  // std::nullopt if the worker closed the pipe before its last line.
  std::optional<Ending> relay_replies(const Take& take) {
    for (int late_reads = 0; !replies_.is_closed();) {
      const Clock::time_point deadline = call_->deadline();
      std::optional<Ending> ending = reason_to_stop(deadline);
      // Replies that came while this process was stopped, as by Ctrl-Z, were in time.
      late_reads = ending ? late_reads + 1 : 0;
      if (ending &&
          (ending->kind != Ending::Kind::late || late_reads > kMaxLateReads || !replies_.is_readable()))
        return ending;
      const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now()).count();
      std::array wanted = {replies_.poll_entry(), errors_.poll_entry(),
                           pollfd{.fd = call_->wakeup_fd, .events = POLLIN}};
      ::poll(wanted.data(), wanted.size(), static_cast<int>(std::clamp<int64_t>(left, 0, 60'000)));
      if (eventfd_t wakeups = 0; wanted[2].revents != 0) ::eventfd_read(call_->wakeup_fd, &wakeups);
      if (wanted[1].revents != 0) take_errors();
      ending = wanted[0].revents != 0 ? take_replies(take) : std::nullopt;
      if (ending) return ending;
    }
    return std::nullopt;
  }

  Ending end_child(ChildProcess& child, const std::optional<Ending>& known) {
    const Clock::time_point start = Clock::now();
    if (!known || known->is_finished()) child.wait_until(start + kTimeToExit);
    const std::optional<int> status = child.stop();
    if (errors_.is_readable()) take_errors();
    Ending ending = known ? *known : ending_by_status(status.value_or(SIGKILL), last_error_);
    if (!status && !ending.is_finished() && ending.kind != Ending::Kind::dismissed)
      mark_stuck(call_->root, key_, pid_);
    log(fmt::format("{}, and {} in {:.1f} ms", ending.is_finished() ? "finished" : describe(ending),
                    status ? "exited" : "did not exit", milliseconds_since(start)));
    return ending;
  }

  const WorkerCall* call_;
  std::string key_;
  pid_t pid_ = 0;
  OutputPipe replies_, errors_;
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

bool has_stuck_workers() { return count_unkillable_children() > 0; }

Ending run_worker(const WorkerCall& call, const Tree& request,
                  const std::function<Result<void>(const Tree&)>& take) {
  return WorkerRun(call).run(request, take);
}

}  // namespace gpunode
