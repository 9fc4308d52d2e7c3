#include "checks/container/client_call.h"

#include <algorithm>

#include "base/debug.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kLongestClientError = 2000;

}  // namespace

Result<CommandResult> call_client(const Strings& words, Clock::time_point deadline,
                                  const Interruption* interruption, const std::function<bool()>& coax) {
  debug("running " + join(words, " "));
  // In tenths of a second, since an error names it.
  const auto left = std::chrono::ceil<std::chrono::duration<int64_t, std::deci>>(deadline - Clock::now());
  return run_command({.program = words.front(), .arguments = words, .group = ProcessGroup::own_session},
                     {.timeout = std::max<Seconds>(left, {}),
                      .merge_errors = true,
                      .interruption = interruption,
                      .coax = coax});
}

std::string client_error(const Result<CommandResult>& result) {
  if (!result) return result.error().message;
  const std::string text = join(owned(words(result->output)), " ");
  return text.empty() ? fmt::format("the client exited with {}", result->exit_code)
                      : shorten(text, kLongestClientError);
}

}  // namespace gpunode
