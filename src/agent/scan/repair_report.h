#pragma once

#include "agent/scan/node_scan.h"

namespace gpunode {

// The node's next step of repair and the pods in its way, for the controller.
RepairReport report_repairs(const Host& host, const Snapshot& snapshot, const Report& report,
                            const ScanRequest& request, const Health& health);

}  // namespace gpunode
