#pragma once

#include "fleet/kubectl/network_job/manifests.h"

namespace gpunode {

// Names of nodes, by why they take no part.
using NodesByReason = std::map<std::string, Strings>;

// Fills in the job's nodes and what each pod asks for. Named nodes are all taken. Without names, nodes that
// could not start a pod now are left out, and returned. A pure function.
[[nodiscard]] Result<NodesByReason> place_network_job(const ClusterOffer& offer, const Strings& names,
                                                      NetworkJob& job);

// Why a pod of the job could not start on the node, or "".
std::string obstacle_to_rank(const NetworkJob& job, const NodeOffer& node);

}  // namespace gpunode
