#pragma once

#include "agent/survey.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// `gpunode prepare` writes there the PID of an engine whose configuration it has changed.
constexpr std::string_view kRestartMarker = "/run/gpunode/restart-needed";

// The engine that the kubelet uses, or will once it starts. Null if none runs.
const Engine* kubelet_engine(const Snapshot& snapshot);

// A runtime that lacks the means starts a pod without its GPU and without an error, so that is found out
// first. If there is no way, a notice says why.
Delivery choose_delivery(const Host& host, const Snapshot& snapshot, const Strings& wanted,
                         const Delivery& earlier, Notices& notices);

}  // namespace gpunode
