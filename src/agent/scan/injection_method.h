#pragma once

#include "agent/scan/node_scan.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The engine that the kubelet uses, or will once it starts. Null if none runs.
const Engine* engine_for_pods(const Snapshot& snapshot);

// If the runtime has neither CDI nor the nvidia handler, a pod starts with no GPU and no error. So this is
// checked before any GPU is advertised. If no method works, a notice says why.
InjectionMethod choose_injection_method(const Snapshot& snapshot, const ScanRequest& request,
                                        Notices& notices);

}  // namespace gpunode
