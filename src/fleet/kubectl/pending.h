#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet/kubectl/offers.h"
#include "knowledge/fix_step.h"

// Why a pod is Pending. docs/kubectl.md lists the causes.
namespace gpunode {

struct BlockedNodes {
  Strings nodes;
  std::string obstacle;
};

struct OfferedResource {
  std::string name;
  Strings nodes;
  int64_t total = 0, most_on_a_node = 0;
  std::optional<int64_t> free;  // allocatable and not taken, whether or not this pod may use the node
};

struct PendingPod {
  std::string cause;  // "too-many-gpus"; "" if none that concerns GPUs was found
  std::string summary;
  FixStep fix;
  std::vector<BlockedNodes> groups;  // what keeps the pod off each node that has the resource
  std::vector<OfferedResource> offers;
  Strings unchecked;
};

// For a Pending pod, even one that has a node. Nothing if its RuntimeClass exists, or cannot be looked up.
std::optional<PendingPod> find_missing_runtime_class(const Kubectl& kubectl, const Tree& pod);
// For a Pending pod. Nothing unless the kubelet has reported that a DRA driver failed it.
std::optional<PendingPod> find_unprepared_claim(const Kubectl& kubectl, const Tree& pod);
// For a pod that has no node.
PendingPod explain_unscheduled(const Kubectl& kubectl, const Tree& pod);

// A pure function. `wanted` is not empty.
PendingPod judge_fit(const Tree& pod_spec, const Amounts& wanted, const ClusterOffer& offer);
std::vector<OfferedResource> sum_up_offers(const Amounts& wanted, const ClusterOffer& offer);

}  // namespace gpunode
