#include "inject/shim/runtime_call.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/documents.h"
#include "base/file.h"
#include "base/format.h"
#include "base/unique_fd.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, 14> kFlagsWithValues = {
    "root",   "log", "log-format", "log-level",      "criu",         "rootless", "cgroup-manager",
    "bundle", "b",   "pid-file",   "console-socket", "pidfd-socket", "config",   "preserve-fds"};

}  // namespace

RuntimeCall parse_runtime_call(const Strings& words) {
  RuntimeCall call;
  for (size_t at = 0; at < words.size(); ++at) {
    std::string_view word = words[at];
    if (!word.starts_with('-')) {
      // The first such word is the command. A later one is the container's id, whatever it reads.
      call.creates = call.creates || word == "create" || word == "run";
      if (!call.creates) break;
      continue;
    }
    word.remove_prefix(word.starts_with("--") ? 2 : 1);
    auto [flag, value] = cut(word, "=");
    if (flag == word && at + 1 < words.size() && std::ranges::count(kFlagsWithValues, flag) > 0)
      value = words[++at];
    if (flag == "bundle" || flag == "b") call.bundle = value;
    if (flag == "log") call.log_path = value.starts_with("file:") ? cut(value, ":").second : value;
    if (flag == "log-format") call.logs_json = value == "json";
  }
  return call;
}

void log_error(const RuntimeCall& call, std::string_view message) {
  // crun also takes "journald:ID" and "syslog:ID", and those engines read standard error.
  if (call.log_path.empty() || call.log_path.starts_with("journald:") || call.log_path.starts_with("syslog:"))
    return;
  const UniqueFd log(::open(call.log_path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644));
  if (!log) return;
  const std::string line =
      call.logs_json
          ? to_json(Tree::object(
                        {{"level", "error"}, {"msg", message}, {"time", format_rfc3339(std::time(nullptr))}}),
                    JsonStyle::one_line)
          : fmt::format("time=\"{}\" level=error msg={}", format_rfc3339(std::time(nullptr)),
                        to_json(message, JsonStyle::one_line));
  std::ignore = write_all(log.get(), call.log_path, line + "\n");
}

}  // namespace gpunode
