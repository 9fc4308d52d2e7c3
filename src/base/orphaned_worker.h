#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// A worker whose parent has died must still get SIGTERM, then SIGKILL, and be marked if it survives both. It
// cannot do that itself, as the first signal ends all of its threads that are not stuck. So it starts
// `gpunode worker stop-orphan`, which reads the same request and does it from outside.
namespace gpunode {

constexpr std::string_view kStopOrphanJob = "stop-orphan";

// Starts a thread that calls end_as_orphan() once nobody reads the worker's replies. A signal handler would
// not do: it cannot run while the worker's only thread is stuck in the kernel.
void watch_for_parent_death();
[[noreturn]] void end_as_orphan();
// The stop-orphan job. It returns only if a worker did not start it.
Error stop_orphan(const std::string& root, const std::string& exclusive_key);

}  // namespace gpunode
