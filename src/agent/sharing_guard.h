#pragma once

#include <memory>

#include "agent/part.h"

namespace gpunode {

// To the kubelet, a GPU and its replicas are different devices, and it would hand out both. So this holds
// back each GPU or MIG instance whose resource or sharing has changed, until no pod has it.
std::unique_ptr<AgentPart> make_sharing_guard(const PartContext& context);

}  // namespace gpunode
