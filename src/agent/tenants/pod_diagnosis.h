#pragma once

#include <string>

#include "base/tree.h"
#include "diagnose/report.h"

namespace gpunode {

// What a pod's owner may know of the report on that pod, as gpunode.pod-diagnosis/1. A pure function.
// Only a finding about that pod alone is given in full. Evidence from the node can name other tenants and
// their processes, so of the node's findings there is only the catalog's title.
Tree diagnosis_for_tenant(const std::string& pod, const Snapshot& snapshot, const Report& report);
// The same where the pod could not be examined.
Tree inconclusive_diagnosis(const std::string& pod, const std::string& why);

}  // namespace gpunode
