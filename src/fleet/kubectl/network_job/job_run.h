#pragma once

#include <functional>

#include "fleet/kubectl/network_job/placing.h"

namespace gpunode {

struct NetworkJobWatcher {
  int stop_fd = -1;  // readable once the user has given up
  std::function<void(const std::string&)> on_progress;
  // A problem comes with the nodes or pods that have it, which may be none.
  std::function<void(const std::string& problem, const Strings& names)> on_problem;
};

struct RankZeroEnd {
  int64_t exit_code = 0;
  std::string log;  // its output and its errors
};

// Creates the Job, follows it, and deletes it however the run ends.
[[nodiscard]] Result<RankZeroEnd> run_network_job(const Kubectl& kubectl, const NetworkJob& job,
                                                  const NetworkJobWatcher& watcher);

[[nodiscard]] Result<std::string> random_hex(size_t bytes);

}  // namespace gpunode
