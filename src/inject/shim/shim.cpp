#include "inject/shim/shim.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <tuple>

#include "base/atomic_write.h"
#include "base/documents.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "inject/oci_config.h"
#include "inject/shim/grant.h"
#include "inject/shim/oci_edits.h"
#include "inject/shim/runtime_call.h"

namespace gpunode {
namespace {

// Any link is followed: the runtime will trust this path anyway, and a rootless engine cannot tell who owns a
// link. The file is not flushed, since the runtime reads it at once and the engine writes it for each start.
Result<void> replace_config(const std::string& path, const std::string& text) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) return fail_errno(path, error.value());
  const UniqueFd directory(::open(real.parent_path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return fail_errno(path);
  return replace_file_at(directory, real.filename(), path, text,
                         {.keep_attributes = KeepAttributes::if_permitted});
}

// If config.json cannot be read, the runtime will report that itself.
tl::expected<void, Refusal> add_gpus_to_config(const Host& host, const ShimSettings& settings,
                                               const std::string& path) {
  const std::string text = read_input(path, kMaxOciDocumentSize).value_or("");
  if (!may_hold_request(text, settings)) return {};
  const Tree config = parse_json(text).value_or(Tree());
  const std::optional<GpuRequest> request = read_request(config, settings);
  if (!request) return {};

  const tl::expected<Tree::List, Refusal> edits = grant(host, settings, *request);
  if (!edits) return tl::unexpected(edits.error());
  const Result<std::string> edited = apply_edits(host, text, config, *edits);
  if (!edited) {
    return tl::unexpected(Refusal{.reason = fmt::format("{}: {}", path, edited.error().message),
                                  .blames_node = edited.error().is_absence()});
  }
  return replace_config(path, *edited).map_error([](const Error& error) {
    return Refusal{.reason = error.message};
  });
}

Error exec_program(const std::string& program, Strings words) {
  words.insert(words.begin(), program);
  std::ignore = std::signal(SIGPIPE, SIG_DFL);  // the container would inherit an ignored signal
  ::execv(program.c_str(), pointers_to(words).data());
  return fail_errno(program).value();
}

Error prepare_and_exec(const RuntimeCall& call, const Strings& words) {
  const Result<Host> host = Host::open("/");
  if (!host) return host.error();
  const ShimSettings settings = read_shim_settings(*host, shim_settings_path());
  const std::string runtime = find_lower_runtime(*host, settings, own_variable("PATH"));
  if (runtime.empty())
    return {.message = "the shim runs on top of one of these, and found none: " + join(settings.runtimes)};
  if (call.creates) {
    const auto added = add_gpus_to_config(*host, settings, join_path(call.bundle, "config.json"));
    if (!added) return {.message = explain_refusal(added.error(), settings)};
  }
  return exec_program(runtime, words);
}

}  // namespace

Error exec_runtime_with_gpus(const Strings& words) {
  const RuntimeCall call = parse_runtime_call(words);
  Error error = prepare_and_exec(call, words);
  log_error(call, "gpunode: " + printable(error.message));
  return error;
}

}  // namespace gpunode
