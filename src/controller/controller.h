#pragma once

#include <map>
#include <string>
#include <thread>
#include <vector>

#include "controller/lease.h"
#include "controller/node_cache.h"
#include "controller/series.h"
#include "daemon/backoff.h"
#include "net/http_connection.h"

namespace gpunode {

struct ControllerSettings {
  std::string kubeconfig;  // "" for the pod's service account
  std::string selector;    // of nodes
  ControllerRules rules;
  LeaseSettings lease;
};

// Carries the state machine's decisions out. It works in threads of its own until the daemon stops, and keeps
// nothing that it could not read from the cluster again.
class Controller {
 public:
  Controller(ControllerSettings settings, Lifecycle& lifecycle);

  // /metrics, /healthz and /readyz. It waits for no call.
  [[nodiscard]] HttpResponse answer(std::string_view path) const;

 private:
  struct DrainPace {
    Backoff pauses;
    Clock::time_point next;
    int64_t since = 0;  // which drain it is of
  };

  void keep_working();
  [[nodiscard]] CachedView look() const { return cache_.view(settings_.rules.agent_timeout); }
  [[nodiscard]] std::vector<const WatchedNode*> stale_conditions(const CachedView& view) const;
  [[nodiscard]] bool has_work(const CachedView& view) const;
  Result<void> rest();
  Result<void> work();
  Result<void> update_breaker(const ClusterView& view);

  // Renews the Lease. False if another may have written since the round began.
  bool may_write();
  std::optional<EvictionProgress> drain(const WatchedNode& node, const DrainOrder& order);
  void store(const WatchedNode& node, const RepairState& state);
  void announce(const WatchedNode& node, const RepairState& state);
  void mark_stale(const WatchedNode& node);
  bool patch_node(const WatchedNode& node, std::string_view subresource, Tree changes);
  void note_failure(const std::string& problem);

  ControllerSettings settings_;
  Lifecycle* lifecycle_;
  BoundedApi api_;
  Lease lease_;
  NodeCache cache_;
  SharedState<ControllerStatus> status_;

  // The Lease's term and the cache's list for which the cache has caught up.
  std::optional<std::pair<int64_t, Clock::time_point>> caught_up_;
  Clock::time_point next_lease_read_;
  std::map<std::string, DrainPace> paces_;  // by node
  bool has_failed_ = false;                 // in this round
  Strings logged_;
  std::vector<std::jthread> threads_;  // last, so that they end first
};

}  // namespace gpunode
