#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "fleet/kubectl/client.h"
#include "fleet/roll_call.h"

// Finds a cluster's nodes and the agent's pod on each, and runs gpunode in those pods.
namespace gpunode {

struct ClusterNode {
  std::string name;
  bool claims_gpus = false;                // by its capacity, its labels or its ResourceSlices
  std::string agent_namespace, agent_pod;  // empty without an agent
  std::string agent_problem;               // why the agent cannot be asked; "" if it can
  Strings agent_flags;                     // those of the agent that say where things are on the node
};

struct NodeFilter {
  std::string name, selector;   // both empty: every node
  std::string agent_namespace;  // "" for any
};
[[nodiscard]] Result<std::vector<ClusterNode>> find_cluster_nodes(const Kubectl& kubectl,
                                                                  const NodeFilter& filter);

// The image that most agents run.
[[nodiscard]] Result<std::string> find_agent_image(const Kubectl& kubectl,
                                                   const std::string& agent_namespace);

// Removes the nodes that have no agent and no sign of a GPU, and returns their names. Otherwise a control
// plane node would make every verdict on the cluster "unknown".
Strings remove_unrelated_nodes(std::vector<ClusterNode>& nodes);

// kubectl's arguments that run the command in the agent's pod.
Strings exec_in_agent(const ClusterNode& node, const Strings& command, bool has_input);
// Why that printed nothing: EINVAL for a usage error, and EACCES if the user may not exec there.
Error error_of_exec(const CommandResult& result);
// It is shorter than kubectl's, so that the report of a hung driver arrives in time.
double timeout_on_node(const Kubectl& kubectl);

struct ClusterReports {
  RollCall roll;
  Strings without_gpu;  // nodes that neither claim nor have a GPU, which `roll` leaves out
};
// Runs a command whose JSON `fleet` reads on each node, on at most `parallel` at a time.
ClusterReports collect_cluster_reports(const Kubectl& kubectl, const std::vector<ClusterNode>& nodes,
                                       size_t parallel, const Strings& command);

}  // namespace gpunode
