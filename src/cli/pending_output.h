#pragma once

#include "fleet/kubectl/pending.h"

namespace gpunode {

// Prints why the pod is Pending, and returns the exit code: 1 with a cause, and 3 without one.
int show_pending(const Tree& pod, const PendingPod& pending, bool as_json);

}  // namespace gpunode
