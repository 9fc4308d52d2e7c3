#pragma once

#include "agent/survey.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The engine that the kubelet uses, or will once it starts. Null if none runs.
const Engine* engine_for_pods(const Snapshot& snapshot);

// A runtime that lacks the means starts a pod without its GPU and without an error, so that is found out
// first. If there is no way, a notice says why.
InjectionMethod choose_delivery(const Snapshot& snapshot, const Strings& wanted,
                                const InjectionMethod& earlier, Notices& notices);

}  // namespace gpunode
