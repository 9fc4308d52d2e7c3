#pragma once

#include <map>
#include <string>

#include "controller/api_jobs.h"
#include "controller/round.h"
#include "daemon/shared_state.h"

namespace gpunode {

struct CachedView {
  ClusterView cluster;
  std::vector<WatchedNode> silent;  // whose agent's heartbeat is too old
  bool is_current = false;          // the watch is running
  Clock::time_point listed;         // when it began
};

// The cluster's GPU nodes, kept up to date by a list and a watch.
class NodeCache {
 public:
  NodeCache(NodesRequest request, Lifecycle& lifecycle) : request_(std::move(request)), shared_(lifecycle) {}

  // Until the daemon stops.
  void keep_following();
  // Reads the nodes that are under repair afresh, since the watch may lag behind another controller's writes.
  [[nodiscard]] Result<void> catch_up();
  // Takes the reply to a write of our own, for the same reason.
  void update(WatchedNode node);

  [[nodiscard]] CachedView view(int64_t agent_timeout) const;
  // Also ends when an involved node changes. False once the daemon has stopped.
  bool wait_until(Clock::time_point time);

 private:
  using Nodes = std::map<std::string, WatchedNode>;
  struct Contents {
    Nodes nodes;
    bool is_current = false;
    Clock::time_point listed;
    int64_t changes = 0;

    void take(WatchedNode node, bool is_deleted);
  };

  NodesRequest request_;
  SharedState<Contents> shared_;
  int64_t changes_seen_ = 0;
};

}  // namespace gpunode
