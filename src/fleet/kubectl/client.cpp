#include "fleet/kubectl/client.h"

#include <string_view>
#include <utility>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kMaxKubectlOutput = size_t{32} << 20U;

}  // namespace

std::string last_kubectl_error(const CommandResult& result) {
  Views errors = lines(result.errors);
  std::erase_if(errors,
                [](std::string_view line) { return line.starts_with("command terminated with exit code"); });
  return errors.empty() ? fmt::format("kubectl exited with {}", result.exit_code)
                        : shorten(trim(errors.back()), 500);
}

Result<CommandResult> Kubectl::run(const Strings& arguments) const {
  Strings words = {"kubectl"};
  if (!context.empty()) words.push_back("--context=" + context);
  if (!kubeconfig.empty()) words.push_back("--kubeconfig=" + kubeconfig);
  words.insert(words.end(), arguments.begin(), arguments.end());
  Result<CommandResult> result =
      run_command({.program = "kubectl", .arguments = std::move(words)},
                  {.timeout = Seconds(timeout_seconds), .max_output = kMaxKubectlOutput});
  // It is nearly always the node or the API server that is late, not kubectl.
  if (!result && result.error().code == ETIMEDOUT)
    return fail(fmt::format("no answer within {} s", timeout_seconds), ETIMEDOUT);
  if (!result && result.error().code == EFBIG)
    return fail(fmt::format("the answer is larger than {}", format_bytes(kMaxKubectlOutput)), EFBIG);
  return result;
}

Result<std::string> Kubectl::get(Strings arguments) const {
  arguments.insert(arguments.begin(), "get");
  Result<CommandResult> result = run(arguments);
  if (result && result->exit_code == 0) return std::move(result->output);
  return fail(fmt::format("kubectl get {}: {}", arguments[1],
                          result ? last_kubectl_error(*result) : result.error().message),
              EIO);
}

}  // namespace gpunode
