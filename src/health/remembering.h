#pragma once

#include "health/health.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The kernel messages that make a GPU unfit, for remember_faults(). With them come the messages that end a
// fault that is already remembered: a GPU's recovery, and a new load of the driver.
KernelLog events_to_remember(const Snapshot& snapshot, const Health& health);

// Remembers them on the node. Returns those that could not be saved, for a daemon to pass to its next scan.
KernelLog remember_on_node(const std::string& root, const Snapshot& snapshot, const Health& health);

}  // namespace gpunode
