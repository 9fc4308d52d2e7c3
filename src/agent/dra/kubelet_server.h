#pragma once

#include "agent/dra/dra_state.h"

namespace gpunode {

// Serves the driver's two sockets while there are claims to take or to give back, until the daemon stops. It
// never waits for a claim, so the kubelet keeps hearing of the devices' health.
void keep_serving_kubelet(DraShared& shared);

}  // namespace gpunode
