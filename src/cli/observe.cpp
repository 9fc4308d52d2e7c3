#include "cli/observe.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/environment.h"
#include "base/format.h"

namespace gpunode {
namespace {

std::string callers_directory() {
  std::array<char, PATH_MAX> path{};
  return ::getcwd(path.data(), path.size()) != nullptr ? path.data() : "/";
}

Result<Snapshot> collect_for(const NodeOptions& options, CollectRequest request) {
  if (const Result<void> root = check_root(options); !root) return fail(root.error());
  request.root = options.root;
  request.driver_root = options.driver_root;
  request.timeout = options.timeout();
  request.policy = options.policy;
  Snapshot snapshot = collect(request);
  if (snapshot.target.not_found) return fail(snapshot.target.problem);
  return snapshot;
}

}  // namespace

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

Flag declare_python(Arguments command, std::string& python) {
  return command.text("--python", "PATH", python,
                      "Examine this Python interpreter, or environment directory");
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
  return collect_for(options, {.target = target, .scope = scope, .on_wait = on_wait});
}

Result<Snapshot> observe_with_workloads(const NodeOptions& options, const Target& target,
                                        const std::string& python) {
  WorkloadQuestion question{.python = python};
  if (options.root == "/" && !target.is_named()) {
    // They go to a worker, and never into a snapshot.
    question.caller = to_environment(own_assignments());
    question.working_directory = callers_directory();
  }
  Result<Snapshot> snapshot =
      collect_for(options, {.target = target, .workloads = std::move(question), .on_wait = progress_line()});
  if (!snapshot || python.empty()) return snapshot;
  const std::vector<Workload>& workloads = *snapshot->workloads;
  if (!workloads.empty() &&
      std::ranges::all_of(workloads, [](const Workload& one) { return one.python.is_absent(); }))
    return fail(fmt::format("--python {}: no Python interpreter or environment is there", python));
  return snapshot;
}

}  // namespace gpunode
