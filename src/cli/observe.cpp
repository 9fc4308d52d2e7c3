#include "cli/observe.h"

#include "base/format.h"

namespace gpunode {

Target target_of(const Options& options) {
  return {.pid = options.pid, .container = options.container, .pod = options.pod};
}

Result<Snapshot> observe(const Options& options, Scope scope) {
  const Result<Host> host = Host::open(options.root);
  if (!host) return fail("--root " + host.error().message);
  if (options.root != "/" && !host->exists("/proc") && !host->exists("/sys")) {
    return fail(
        fmt::format("--root {}: it has no proc and no sys folder, so it is not a node's root", options.root));
  }
  Snapshot snapshot = collect({.root = options.root,
                               .driver_root = options.driver_root,
                               .target = target_of(options),
                               .scope = scope,
                               .holders = options.holders,
                               .timeout = std::chrono::duration<double>(options.timeout_seconds)});
  if (snapshot.target.not_found) return fail(snapshot.target.problem);
  return snapshot;
}

}  // namespace gpunode
