#pragma once

#include <string>
#include <vector>

#include "agent/node_status/labels.h"

// All talk with the API server, in a worker: TLS never weighs on the agent, and a call that hangs is ended.
namespace gpunode {

constexpr std::string_view kClusterJob = "agent-api";

struct Condition {
  std::string status, reason, message;
  bool operator==(const Condition&) const = default;
  GPUNODE_FIELDS(status, reason, message)
};

struct ClusterEvent {
  std::string suffix;  // makes its name, so that one that is sent twice counts once
  std::string reason, message;
  bool is_warning = true;
  int64_t time = 0;
  std::optional<AffectedPod> pod;  // else it is about the node
  GPUNODE_FIELDS(suffix, reason, message, is_warning, time, pod)
};

// How the Node object should be. Only what differs is written.
struct NodeStatus {
  NodeLabels labels;  // none: leave them as they are
  Condition condition;
  bool has_no_gpu = false;  // which is news only on a node that has had one
  bool operator==(const NodeStatus&) const = default;
  GPUNODE_FIELDS(labels, condition, has_no_gpu)
};

struct ClusterRequest {
  std::string kubeconfig, node_name;
  NodeStatus status;
  std::vector<ClusterEvent> events;
  GPUNODE_FIELDS(kubeconfig, node_name, status, events)
};

struct ClusterOutcome {
  Strings finished_events;  // suffixes of those that were taken, or never will be
  Strings problems;
  GPUNODE_FIELDS(finished_events, problems)
};

ClusterOutcome run_cluster_job(const ClusterRequest& request, const Deadline& deadline);
void serve_cluster_job(const ClusterRequest& request);

}  // namespace gpunode
