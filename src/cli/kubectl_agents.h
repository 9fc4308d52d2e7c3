#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/kubectl_run.h"

// A cluster's nodes, and the agent's pod on each.
namespace gpunode {

struct ClusterNode {
  std::string name;
  bool claims_gpus = false;                // by its capacity or its labels
  std::string agent_namespace, agent_pod;  // empty without an agent
  std::string agent_problem;               // why it cannot be asked; "" if it can
  Strings view;                            // the agent's own --root and --driver-root
};

struct NodeChoice {
  std::string name, selector;   // both empty: every node
  std::string agent_namespace;  // "" for any
};
[[nodiscard]] Result<std::vector<ClusterNode>> find_cluster_nodes(const Kubectl& kubectl,
                                                                  const NodeChoice& choice);

// Runs `gpunode COMMAND...` in the agent's pod. Fails if that printed nothing.
[[nodiscard]] Result<KubectlAnswer> ask_agent(const Kubectl& kubectl, const ClusterNode& node,
                                              const Strings& command);

// Calls `work` for each of 0 to `count`, at most `width` at a time.
void for_each_side_by_side(size_t count, size_t width, const std::function<void(size_t)>& work);

}  // namespace gpunode
