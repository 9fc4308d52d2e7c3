#pragma once

#include "checks/check.h"

namespace gpunode {

// A report accepts or condemns a card. So it also fails each GPU that doctor finds unfit, which a test may
// pass.
void add_standing_faults(const CheckRequest& request, CheckReport& report);

}  // namespace gpunode
