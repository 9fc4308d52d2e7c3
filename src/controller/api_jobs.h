#pragma once

#include <optional>
#include <string>

#include "daemon/lifecycle.h"
#include "repair/cluster_protocol.h"

// The controller calls the API server only from workers, so that no call can hang it, and no large reply
// weighs on its memory.
namespace gpunode {

constexpr std::string_view kApiCallJob = "controller-api";
constexpr std::string_view kNodesJob = "controller-nodes";

struct ApiCall {
  std::string kubeconfig;
  std::string method, path, body;
  GPUNODE_FIELDS(kubeconfig, method, path, body)
};
void serve_api_call_job(const ApiCall& call);

// As ApiClient, with the same codes of error, but each call ends by its deadline.
class BoundedApi {
 public:
  BoundedApi(std::string kubeconfig, const Lifecycle& lifecycle)
      : kubeconfig_(std::move(kubeconfig)), lifecycle_(&lifecycle) {}

  // `method` is GET, POST or PATCH.
  [[nodiscard]] Result<Tree> call(std::string method, std::string path, const Tree& body,
                                  Clock::time_point deadline) const;

 private:
  std::string kubeconfig_;
  const Lifecycle* lifecycle_;
};

struct NodesRequest {
  std::string kubeconfig, selector;
  bool follows = false;  // after the list, it watches until an error
  GPUNODE_FIELDS(kubeconfig, selector, follows)
};

// One reply. An empty one only shows that the server still answers.
struct NodeNews {
  std::optional<WatchedNode> node;
  bool is_deleted = false;
  bool ends_list = false;
  std::string problem;
  GPUNODE_FIELDS(node, is_deleted, ends_list, problem)
};
void serve_nodes_job(const NodesRequest& request);
// Returns once the list is complete or, if it follows, at an error or when the daemon stops.
[[nodiscard]] Result<void> read_nodes(const NodesRequest& request, const Lifecycle& lifecycle,
                                      const std::function<void(NodeNews)>& take);

}  // namespace gpunode
