#pragma once

#include "agent/dra/dra_state.h"

namespace gpunode {

// The UUIDs that any claim can get now, and the GPUs whose instances are made on demand, for `doctor` and
// `validate`. It exists while there are slices.
constexpr const char* kPublishedDevicesPath = "/run/gpunode/dra.json";

// Keeps the node's ResourceSlices true, until the daemon stops.
void keep_publishing_slices(DraShared& shared);

}  // namespace gpunode
