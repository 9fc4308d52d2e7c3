#pragma once

#include "agent/scan/node_scan.h"
#include "snapshot/snapshot.h"

// All that a scan writes on the node.
namespace gpunode {

// Nodes that the driver's modules have and /dev lacks, and their links. The diagnosis names what fails here.
void make_device_nodes(const ScanRequest& request, Strings& changes_made);

// Gives each unit its device files or its problem and, for CDI, brings the specs up to date.
[[nodiscard]] Result<void> prepare_units(const Host& host, const Snapshot& snapshot,
                                         const ScanRequest& request, NodeScan& scan);

}  // namespace gpunode
