#pragma once

#include <string>
#include <string_view>

#include "base/tree.h"

// The scheduler's rules for which nodes a pod may use. They take parts of the API's objects.
namespace gpunode {

// The part of the pod's node selector or required node affinity that the node fails, or "".
std::string find_unmet_selector(const Tree& pod_spec, std::string_view node_name, const Tree& labels);
// The node's taints that keep the pod off. A cordon counts as its taint. It also takes a claim's request and
// a device.
Tree::List find_untolerated_taints(const Tree& pod_spec, const Tree& node_spec);
// "key=value:NoSchedule"
std::string describe_taint(const Tree& taint);

constexpr std::string_view kCordonTaint = "node.kubernetes.io/unschedulable";

}  // namespace gpunode
