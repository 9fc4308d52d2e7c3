#pragma once

#include <string>
#include <vector>

#include "cli/arguments.h"

namespace gpunode {

constexpr int kExitFine = 0;
constexpr int kExitProblem = 1;
constexpr int kExitUsage = 2;
constexpr int kExitUnknown = 3;

// The flags that most commands share.
struct NodeOptions {
  std::string root = "/";
  std::string driver_root;
  double timeout_seconds = 10;
};

// --root and --driver-root.
std::vector<Flag> declare_roots(Arguments command, NodeOptions& options);
// Those, and --timeout.
std::vector<Flag> declare_node(Arguments command, NodeOptions& options);
// --output text|json.
void declare_output(Arguments command, bool& json);

}  // namespace gpunode
