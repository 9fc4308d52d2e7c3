#pragma once

#include "checks/check.h"

namespace gpunode {

// Gives each of the report's records what the node's history holds about that card.
void add_past_events(const CheckRequest& request, CheckReport& report);

}  // namespace gpunode
