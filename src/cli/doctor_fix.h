#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "diagnose/report.h"

// The repairs that gpunode itself can make. None restarts a daemon, ends a process or reboots.
namespace gpunode {

struct Repair {
  std::string summary;
  std::string details;  // printable lines, such as a diff
  std::function<Result<void>()> make;
  std::vector<FixStep> afterwards;  // left to the operator
};

struct Repairs {
  std::vector<Repair> possible;  // in the order to make them
  Strings obstacles;             // why one that the findings call for cannot be made
};

Repairs find_repairs(const NodeOptions& options, const Snapshot& snapshot, const Report& report);

}  // namespace gpunode
