#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/tree.h"
#include "fleet/kubectl/client.h"

// What a cluster's nodes offer, and how much of it is taken.
namespace gpunode {

constexpr const char* kWholeGpus = "nvidia.com/gpu";

// By the name of an extended resource, or by dra_resource().
using Amounts = std::map<std::string, int64_t>;
int64_t amount_of(const Amounts& amounts, const std::string& resource);
// A DeviceClass's devices are counted like a resource, under this name.
inline std::string dra_resource(const std::string& device_class) { return device_class + " (DRA)"; }

struct NodeOffer {
  std::string name;
  Tree labels, spec;
  Amounts capacity, allocatable, used;
  std::string problem;                   // the message of its GPUProblem condition, if that is true
  std::map<std::string, Strings> users;  // the pods or claims that hold each resource
  std::map<std::string, Strings>
      device_taints;  // those that keep a resource's devices from being allocatable
};

struct ClusterOffer {
  std::vector<NodeOffer> nodes;  // sorted by name
  Strings unchecked;             // why `used` is not known; empty if it is

  NodeOffer* find(const std::string& name);
};

// The extended resources that the scheduler reserves for a pod with this spec.
Amounts resources_of_pod(const Tree& pod_spec);

// Fails only if the nodes cannot be listed.
[[nodiscard]] Result<ClusterOffer> read_cluster_offer(const Kubectl& kubectl,
                                                      const std::string& selector = "");

}  // namespace gpunode
