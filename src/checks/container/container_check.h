#pragma once

#include <functional>
#include <string>

#include "base/clock.h"
#include "checks/check.h"

namespace gpunode {

struct ContainerCheckRequest {
  std::string image;    // "" for an empty one of our own
  std::string runtime;  // "" for each that the node has
  std::string driver_root;
  Seconds timeout{300};
  std::function<void(const std::string&)> on_progress = [](const std::string& /*activity*/) {};
};

// Starts a throwaway GPU container by each route that the node has, and removes it. SIGINT, SIGTERM and
// SIGHUP end the run early, and stay blocked afterwards. The clean-up may go on past the timeout.
CheckReport check_containers(const ContainerCheckRequest& request);

}  // namespace gpunode
