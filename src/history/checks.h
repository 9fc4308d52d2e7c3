#pragma once

#include <string>

#include "checks/check.h"

namespace gpunode {

// Adds to the node's history one event for each GPU that passed or failed a test.
void record_checks(const std::string& root, const CheckReport& report);

}  // namespace gpunode
