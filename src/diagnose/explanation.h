#pragma once

#include "diagnose/report.h"
#include "knowledge/explain.h"

namespace gpunode {

// A diagnosis in the form of `explain`: its errors and warnings as causes, and each Xid that the logs hold.
Explanation explain_report(const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
