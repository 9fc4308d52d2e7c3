#include "cli/observe.h"

#include <climits>

#include "base/format.h"

namespace gpunode {

std::vector<Flag> declare_target(Arguments command, Target& target) {
  const Flag pod = command.text("--pod", "[NS/]NAME", target.pod, "Examine this pod, and the node under it");
  const Flag container =
      command
          .text("--container", "ID|NAME", target.container, "Examine this container, and the node under it")
          .excludes(pod);
  const auto take_pid = [&target](const std::string& text) {
    const int64_t pid = to_integer(text).value_or(0);
    if (pid <= 0 || pid > INT_MAX) return fmt::format("'{}' is not a process id", text);
    target.pid = static_cast<int>(pid);
    return std::string();
  };
  const Flag pid =
      command.custom("--pid", "N", take_pid, "Examine what this process sees, and the node under it")
          .excludes(pod)
          .excludes(container);
  return {pod, container, pid};
}

Result<Host> open_root(const std::string& root) {
  return Host::open(root).map_error(
      [](const Error& error) { return Error{.message = "--root " + error.message}; });
}

Result<void> check_root(const NodeOptions& options) {
  const Result<Host> host = open_root(options.root);
  if (!host) return fail(host.error());
  if (options.root != "/" && !host->exists("/proc") && !host->exists("/sys")) {
    return fail(fmt::format("--root {}: it has no proc and no sys directory, so it is not a node's root",
                            options.root));
  }
  return {};
}

Result<Snapshot> observe(const NodeOptions& options, Scope scope, const Target& target,
                         const std::function<void(const std::string&)>& on_wait) {
  if (const Result<void> root = check_root(options); !root) return fail(root.error());
  Snapshot snapshot = collect({.root = options.root,
                               .driver_root = options.driver_root,
                               .target = target,
                               .scope = scope,
                               .timeout = options.timeout(),
                               .on_wait = on_wait,
                               .policy = options.policy});
  if (snapshot.target.not_found) return fail(snapshot.target.problem);
  return snapshot;
}

}  // namespace gpunode
