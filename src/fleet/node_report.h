#pragma once

#include "base/tree.h"
#include "diagnose/report.h"

namespace gpunode {

// The whole of gpunode.report/1: the findings, the node's health, and the inventory by which nodes are
// compared.
Tree node_report_json(const Report& report, const Snapshot& snapshot);

// The Unix time of the latest kernel message among the finding's evidence.
std::optional<int64_t> last_logged(const Finding& finding, const Snapshot& snapshot);

}  // namespace gpunode
