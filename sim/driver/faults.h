#pragma once

#include "answers.h"

namespace sim {

// Every call passes through here first. Hangs, crashes or sleeps if the driver or this GPU is set to;
// returns the error that the call must give, or 0.
unsigned suffer_faults(Handle device, const char* call);

}  // namespace sim
