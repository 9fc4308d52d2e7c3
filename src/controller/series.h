#pragma once

#include <string>

#include "controller/node_cache.h"

namespace gpunode {

struct ControllerStatus {
  Clock::time_point lease_held_until;
  bool is_breaker_open = false;
  int64_t evictions = 0, failed_calls = 0;
};

// The controller's metrics page.
std::string controller_series(const CachedView& view, const ControllerRules& rules,
                              const ControllerStatus& status);

}  // namespace gpunode
