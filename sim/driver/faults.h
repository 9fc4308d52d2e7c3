#pragma once

#include "answers.h"

namespace sim {

// Every call passes through here first. It hangs, crashes or sleeps if the driver or this GPU has such a
// fault. Returns the error that the call must give, or 0.
unsigned apply_faults(Handle device, const char* call);

}  // namespace sim
