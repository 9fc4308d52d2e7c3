#pragma once

#include "diagnose/node.h"
#include "diagnose/report.h"

namespace gpunode {

// For a named pod, container or process: lists its GPUs, marks the findings that do not concern it, and puts
// its own cause first.
void focus_on_target(const Node& node, Report& report);

}  // namespace gpunode
