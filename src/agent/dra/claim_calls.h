#pragma once

#include "agent/dra/dra_state.h"

namespace gpunode {

// Answers the kubelet's calls to prepare and unprepare claims, and looks after the prepared ones, until the
// daemon stops. A call that has to wait holds up no other.
void keep_answering_claims(DraShared& shared);

}  // namespace gpunode
