#pragma once

#include "fleet/kubectl/agents.h"

namespace gpunode {

// `kubectl gpunode repairs`. It reads the Nodes and the Lease, so it works while agents and controllers are
// down.
int show_repairs(const Kubectl& kubectl, const NodeFilter& filter, bool json);

}  // namespace gpunode
