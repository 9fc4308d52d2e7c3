#include "cli/options.h"

#include "base/file.h"
#include "base/format.h"

namespace gpunode {

std::vector<Flag> declare_roots(Arguments command, NodeOptions& options) {
  return {
      command.text("--root", "DIR", options.root, "Where the node's files are: /host in a pod (default: /)"),
      command.text("--driver-root", "DIR", options.driver_root,
                   "The driver's root, or the directory of its libraries (default: found by itself)")};
}

std::vector<Flag> declare_node(Arguments command, NodeOptions& options) {
  std::vector<Flag> flags = declare_roots(command, options);
  flags.push_back(command.seconds("--timeout", options.timeout_seconds,
                                  fmt::format("Time allowed for the whole command (default: {})",
                                              options.timeout() ? fmt::format("{}", options.timeout_seconds)
                                                                : "40 for each call into the driver")));
  return flags;
}

void declare_policy(Arguments command, std::optional<Policy>& policy) {
  const auto take = [&policy](const std::string& file) {
    const Result<Policy> read = read_input(file, kLargestPolicy).and_then([&](const std::string& bytes) {
      return parse_policy(bytes, file);
    });
    if (read) policy = *read;
    return read ? "" : read.error().message;
  };
  command
      .custom("--policy", "FILE", take,
              fmt::format("What each finding does to fitness (default: the node's {})", kPolicyPath))
      .from_environment("GPUNODE_POLICY");
}

void declare_max_silence(Arguments command, double& seconds, std::string_view action) {
  command.seconds("--max-silence", seconds,
                  fmt::format("How long the driver may be silent before {} for that alone (default: {})",
                              action, seconds));
}

void declare_output(Arguments command, bool& json) {
  const auto take = [&json](const std::string& format) {
    json = format == "json";
    return json || format == "text" ? "" : fmt::format("'{}' is neither text nor json", format);
  };
  command.custom("-o,--output", "text|json", take, "Output format (default: text)");
}

}  // namespace gpunode
