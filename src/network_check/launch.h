#pragma once

#include <functional>

#include "base/result.h"
#include "network_check/protocol.h"

// Where a process stands in a run, and how it reaches the others.
namespace gpunode {

constexpr uint16_t kCoordinatorPort = 9417;

// As flags or their variables give them; each may be empty.
struct LaunchWords {
  std::string rank, size, coordinator, node, leaf, token;
};

struct Launch {
  unsigned rank = 0, size = 1;
  std::string host;
  uint16_t port = kCoordinatorPort;
  std::string node, leaf, token;
  Strings expected_nodes;  // by rank, if the launcher lists them

  Patience patience;
  Seconds join_timeout{300}, timeout{1800};
};

// What the words leave open comes from Slurm's variables, then from Kubernetes'. `variable` gives "" for one
// that is not set. Any error is a usage error.
[[nodiscard]] Result<Launch> resolve_launch(LaunchWords given,
                                            const std::function<std::string(const char*)>& variable,
                                            const std::string& hostname);

}  // namespace gpunode
