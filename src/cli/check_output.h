#pragma once

#include <string>

#include "checks/check.h"
#include "cli/terminal.h"

namespace gpunode {

std::string render_check(const Terminal& terminal, const CheckReport& report);
// For the node exporter's textfile collector.
std::string check_to_prometheus(const CheckReport& report);

}  // namespace gpunode
