#pragma once

#include <functional>

#include "network_check/rank_hub.h"

namespace gpunode {

struct NetworkProgress {
  std::string stage;  // "joining", "round 2 (far)"
  size_t done = 0, total = 0;
};

struct CoordinatorSettings {
  double least_share = 0.6;  // of the line rate
  int stop_fd = -1;          // readable once the run is to end
  std::function<void(const NetworkProgress&)> on_progress;
  // Hears, before the first test, at which address the other ranks have reached this node.
  std::function<void(const std::string&)> on_joined;
};

// Gathers the ranks, runs the rounds, and dismisses the ranks. Returns by the launch's timeout. It makes no
// driver call.
NetworkRun coordinate(const Launch& launch, Listener listener, const CoordinatorSettings& settings);

}  // namespace gpunode
