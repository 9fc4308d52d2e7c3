#pragma once

#include <functional>
#include <string>

#include "agent/node_status/labels.h"
#include "daemon/lifecycle.h"

namespace gpunode {

constexpr std::string_view kLabelsJob = "agent-labels";

struct NodeEndpoint {
  std::string kubeconfig, node_name;
  GPUNODE_FIELDS(kubeconfig, node_name)
};

// For a worker. Gives the Node as it is now, and then each change, until the server ends the watch.
[[nodiscard]] Result<void> watch_own_node(const NodeEndpoint& node,
                                          const std::function<void(const Tree&)>& take);
// When a worker that starts such a watch now is late.
Clock::time_point end_of_node_watch();

void serve_labels_job(const NodeEndpoint& node);

// Gives the Node's labels, at first and at each change, until the daemon stops.
void keep_watching_labels(const NodeEndpoint& node, const Lifecycle& lifecycle,
                          const std::function<void(const NodeLabels&)>& take);

}  // namespace gpunode
