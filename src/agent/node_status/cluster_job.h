#pragma once

#include <string>
#include <vector>

#include "agent/node_status/labels.h"

// All requests to the API server are made in a worker, so that TLS adds nothing to the agent's memory, and a
// call that hangs can be killed.
namespace gpunode {

constexpr std::string_view kClusterJob = "agent-api";

struct Condition {
  std::string status, reason, message;
  bool operator==(const Condition&) const = default;
  GPUNODE_FIELDS(status, reason, message)
};

struct ClusterEvent {
  std::string suffix;  // ends the Event's name, so that sending it twice creates it only once
  std::string reason, message;
  bool is_warning = true;
  int64_t time = 0;
  std::optional<AffectedPod> pod;  // if empty, the event is about the node
  GPUNODE_FIELDS(suffix, reason, message, is_warning, time, pod)
};

// The desired state of the Node object. Only what differs is written.
struct NodeStatus {
  NodeLabels labels;  // if empty, the labels are left as they are
  Condition condition;
  bool has_no_gpu = false;  // reported only on a node that has had a GPU before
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
  Strings finished_events;  // suffixes of the events that were accepted, or never will be
  Strings problems;
  GPUNODE_FIELDS(finished_events, problems)
};

ClusterOutcome run_cluster_job(const ClusterRequest& request, const Deadline& deadline);
void serve_cluster_job(const ClusterRequest& request);

}  // namespace gpunode
