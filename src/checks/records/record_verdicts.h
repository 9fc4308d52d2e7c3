#pragma once

#include "checks/check.h"

namespace gpunode {

// Fails the burn-in of a GPU whose record shows new errors, and notes what a buyer should know of the others:
// errors in a GPU's past fail nothing. `others_may_fault` says that an application's Xid need not be the
// GPU's fault, since the GPUs were shared or the load was killed.
void judge_records(CheckReport& report, bool others_may_fault);

}  // namespace gpunode
