#pragma once

#include <algorithm>
#include <map>

#include "fleet/fleet.h"

// What the comparisons of nodes share.
namespace gpunode {

using NodesByText = std::map<std::string, NodeSet>;

// Nodes are added in ascending order.
inline void add_node(size_t node, NodeSet& set) {
  if (set.empty() || set.back() != node) set.push_back(node);
}

NodeGroups largest_first(const NodesByText& by_text);

// A value is an outlier if the most common one is at least twice as frequent. An even split has no outlier.
inline bool is_odd(const NodeGroup& group, const NodeGroup& usual) {
  return 2 * group.nodes.size() <= usual.nodes.size();
}

// Of `all` like nodes, this many that differ in one way are no accident: they share a switch, or a purpose.
inline size_t many_of(size_t all) {
  constexpr size_t kLeast = 3;
  constexpr size_t kMost = 8;
  return std::clamp(all / 4, kLeast, kMost);
}

// These add faults to the nodes of one GPU model, and entries to `fleet.odd`.
void compare_ports(Fleet& fleet, const HardwareGroup& hardware_group, const Policy& policy);
void compare_cliques(Fleet& fleet, const HardwareGroup& hardware_group, const Policy& policy);

// The faults that only the fleet raises.
constexpr const char* kRailDown = "rdma-rail-down";
constexpr const char* kRailSlow = "rdma-rail-slow";
constexpr const char* kFabricUnmanaged = "rdma-fabric-unmanaged";
constexpr const char* kCliqueSplit = "nvlink-clique-split";

}  // namespace gpunode
