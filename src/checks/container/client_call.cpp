#include "checks/container/client_call.h"

#include <sys/wait.h>

#include "base/debug.h"
#include "base/format.h"
#include "base/signals.h"
#include "host/host.h"

namespace gpunode {
namespace {

constexpr size_t kLongestClientError = 2000;

Result<int> wait_for_client(ChildProcess& child, OutputPipe& output, Clock::time_point deadline,
                            const Interruption* interruption) {
  while (true) {
    const std::optional<int> status = child.wait_until(Clock::now() + std::chrono::milliseconds(20));
    if (output.is_readable()) output.read();
    if (status) return *status;
    if (output.buffered() > kMebibyte) return fail("printed more than 1 MiB", EFBIG);
    if (interruption != nullptr && interruption->has_come()) return fail("was interrupted", EINTR);
    if (Clock::now() >= deadline) return fail("did not end in time", ETIMEDOUT);
  }
}

}  // namespace

Interruption::Interruption() : signals_(catch_signals({SIGINT, SIGTERM, SIGHUP})) {}

// The signal is never read, and so stays pending.
bool Interruption::has_come() const {
  pollfd entry{.fd = signals_.get(), .events = POLLIN};
  return ::poll(&entry, 1, 0) > 0;
}

Result<CommandResult> call_client(const Strings& words, Clock::time_point deadline,
                                  const Interruption* interruption, const std::function<bool()>& coax) {
  const std::string& name = words.front();
  debug("running " + join(words, " "));
  OutputPipe output;
  UniqueFd end = output.open();
  if (!end) return fail_errno("cannot run " + name);
  Result<ChildProcess> child =
      ChildProcess::start({.program = name, .arguments = words, .group = ProcessGroup::own_session},
                          {ChildProcess::kDevNull, end.get(), end.get()});
  end = {};
  if (!child) return fail(child.error());
  const Result<int> status = wait_for_client(*child, output, deadline, interruption);
  if (!status) {
    bool has_ended = false;
    while (!has_ended && coax && coax())
      has_ended = child->wait_until(Clock::now() + std::chrono::milliseconds(500)).has_value();
    child->stop();
    return fail(name + " " + status.error().message, status.error().code);
  }
  return CommandResult{.exit_code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status),
                       .output = output.take_all()};
}

std::string client_error(const Result<CommandResult>& result) {
  if (!result) return result.error().message;
  const std::string text = join(owned(words(result->output)), " ");
  return text.empty() ? fmt::format("the client exited with {}", result->exit_code)
                      : shorten(text, kLongestClientError);
}

}  // namespace gpunode
