#include "fleet/kubectl/client.h"

#include <sys/mman.h>

#include <string_view>
#include <utility>

#include "base/documents.h"
#include "base/file.h"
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

int code_of_failure(const CommandResult& result) {
  // kubectl exits with 1 for everything, so only its words give the API server's reason.
  return contains(lower(last_kubectl_error(result)), "forbidden") ? EACCES : EIO;
}

Strings Kubectl::access_flags() const {
  Strings flags;
  if (!context.empty()) flags.push_back("--context=" + context);
  if (!kubeconfig.empty()) flags.push_back("--kubeconfig=" + kubeconfig);
  return flags;
}

Command Kubectl::command(const Strings& arguments) const {
  Strings words = access_flags();
  words.insert(words.begin(), "kubectl");
  words.insert(words.end(), arguments.begin(), arguments.end());
  return {.program = "kubectl", .arguments = std::move(words)};
}

Result<CommandResult> Kubectl::run(const Strings& arguments) const {
  Result<CommandResult> result =
      run_command(command(arguments), {.timeout = Seconds(timeout_seconds), .max_output = kMaxKubectlOutput});
  // It is nearly always the node or the API server that is late, not kubectl.
  if (!result && result.error().code == ETIMEDOUT)
    return fail(fmt::format("no answer within {} s", timeout_seconds), ETIMEDOUT);
  if (!result && result.error().code == EFBIG)
    return fail(fmt::format("the answer is larger than {}", format_bytes(kMaxKubectlOutput)), EFBIG);
  return result;
}

Result<std::string> Kubectl::output_of(const Strings& arguments) const {
  Result<CommandResult> result = run(arguments);
  if (result && result->exit_code == 0) return std::move(result->output);
  return fail(fmt::format("kubectl {} {}: {}", arguments[0], arguments[1],
                          result ? last_kubectl_error(*result) : result.error().message),
              result ? code_of_failure(*result) : EIO);
}

Result<std::string> Kubectl::get(Strings arguments) const {
  arguments.insert(arguments.begin(), "get");
  return output_of(arguments);
}

// The object may hold a secret, so it goes through memory that kubectl inherits, and through no file.
Result<std::string> Kubectl::create(const Tree& object) const {
  const UniqueFd file(::memfd_create("manifest", 0));
  if (!file) return fail_errno("memfd_create");
  const Result<CommandResult> result = write_all(file.get(), "the manifest", to_json(object)).and_then([&] {
    return run(
        {"create", fmt::format("--filename=/dev/fd/{}", file.get()), "--output=jsonpath={.metadata.uid}"});
  });
  if (result && result->exit_code == 0) return result->output;
  return fail(fmt::format("cannot create the {}: {}", object["kind"].text(),
                          result ? last_kubectl_error(*result) : result.error().message),
              EIO);
}

Result<std::vector<Strings>> list_fields(const Kubectl& kubectl, Strings arguments, const Strings& paths) {
  arguments.push_back(R"(--output=jsonpath={range .items[*]}{)" + join(paths, R"(}{"\t"}{)") +
                      R"(}{"\n"}{end})");
  const Result<std::string> text = kubectl.get(arguments);
  if (!text) return fail(text.error());
  std::vector<Strings> rows;
  for (const std::string_view line : lines(*text)) {
    rows.push_back(owned(split(line, '\t')));
    if (rows.back().size() != paths.size())
      return fail(
          fmt::format("kubectl get {}: line {} lacks the fields asked for", arguments[0], rows.size()), EIO);
  }
  return rows;
}

}  // namespace gpunode
