#pragma once

#include <string>
#include <string_view>

#include "base/fields.h"
#include "kube/api_client.h"
#include "remedy/change.h"

// What gpunode has written on a Node: labels, annotations and the condition.
namespace gpunode {

struct NodeTraces {
  Strings labels, annotations;
  bool has_condition = false;

  // "27 labels and the GPUProblem condition"; "" if there is nothing.
  [[nodiscard]] std::string describe() const;
};

// GPU Feature Discovery uses the same labels, so the API server's record of who wrote a field decides.
// It fails for a node under repair, which would stay cordoned for ever.
[[nodiscard]] Result<NodeTraces> find_node_traces(const Tree& node);
// Only for a worker.
[[nodiscard]] Result<void> remove_node_traces(ApiClient& api, const std::string& node,
                                              const NodeTraces& traces);

constexpr std::string_view kNodeObjectJob = "cleanup-node";
struct NodeObjectRequest {
  std::string kubeconfig, node_name;
  bool removes = false;
  GPUNODE_FIELDS(kubeconfig, node_name, removes)
};
void serve_node_object_job(const NodeObjectRequest& request);

[[nodiscard]] Result<NodeChange> find_node_object_change(const std::string& kubeconfig,
                                                         const std::string& node_name);

}  // namespace gpunode
