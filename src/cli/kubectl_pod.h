#pragma once

#include <string>

#include "cli/kubectl_relay.h"

// The commands of `kubectl gpunode` that are about a pod. An int is an exit code.
namespace gpunode {

// `typed` is NAME, NAMESPACE/NAME or pod/NAME. A bare name that no pod has is taken for a node's.
[[nodiscard]] Result<int> relay_for_pod(const PluginOptions& options, RelayedLine& line,
                                        const std::string& typed);

// For a user who may not exec in the agent's pod: labels the pod, and shows the Event that answers.
[[nodiscard]] Result<int> ask_as_tenant(const Kubectl& kubectl, const Tree& pod, bool as_json);

}  // namespace gpunode
