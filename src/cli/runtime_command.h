#pragma once

#include <string>

#include "cli/terminal.h"
#include "configure/plan.h"

namespace gpunode {

// A plan's diffs, link, notes and warnings.
std::string render_plan(const Terminal& terminal, const Plan& plan);

}  // namespace gpunode
