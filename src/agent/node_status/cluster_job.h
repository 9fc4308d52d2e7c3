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

// The desired state of the Node object. Only what differs is written.
struct NodeStatus {
  NodeLabels labels;        // if empty, the labels are left as they are
  NodeLabels state_labels;  // they are only ever set
  Condition condition;
  bool has_no_gpu = false;    // reported only on a node that has had a GPU before
  std::string repair_report;  // the annotation; if empty, it is left as it is
  bool needs_repair = false;  // else the report is written only to a node that has had one
  bool operator==(const NodeStatus&) const = default;
  GPUNODE_FIELDS(labels, state_labels, condition, has_no_gpu, repair_report, needs_repair)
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
