#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "agent/node_status/cluster_job.h"
#include "daemon/backoff.h"

namespace gpunode {

// Keeps the Node object up to date and delivers events, in its own thread. While the API server is
// unreachable, it keeps the latest status and the most recent events, and retries.
class Reporter {
 public:
  Reporter(std::string kubeconfig, std::string node_name);

  void report(const NodeStatus& status, const std::vector<ClusterEvent>& events);

 private:
  void run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  ClusterRequest wanted_;
  bool has_changes_ = false;
  std::jthread thread_;  // last, so that it ends first
};

}  // namespace gpunode
