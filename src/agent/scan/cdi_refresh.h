#pragma once

#include "agent/scan/node_scan.h"
#include "snapshot/snapshot.h"

// Everything that a scan writes on the node.
namespace gpunode {

// Creates the driver's device nodes that /dev lacks, and their /dev/char links. Failures are not reported
// here, since the diagnosis finds them.
void make_device_nodes(const ScanRequest& request, Strings& changes_made);

// Fills in each unit's device files, or why it is unusable. If CDI is in use, also updates the specs.
[[nodiscard]] Result<void> prepare_units(const Host& host, const Snapshot& snapshot,
                                         const ScanRequest& request, NodeScan& scan);

}  // namespace gpunode
