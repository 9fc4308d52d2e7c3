#pragma once

#include <functional>

#include "cli/arguments.h"
#include "fleet/kubectl/agents.h"

namespace gpunode {

// What the plugin's own flags say.
struct ClusterChoice {
  Kubectl kubectl;
  NodeFilter nodes;
  std::string pod_namespace;
};

// `kubectl gpunode check network`. `cluster` is asked when it runs. Returns the command.
Arguments declare_network_job(Arguments check, const std::function<ClusterChoice()>& cluster);

}  // namespace gpunode
