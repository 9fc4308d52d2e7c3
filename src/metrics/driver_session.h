#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/driver_watch.h"
#include "metrics/node_state.h"
#include "metrics/sampling_job.h"
#include "metrics/settings.h"

namespace gpunode {

struct SessionPlan {
  SamplingRequest request;
  std::string exclusive_key{kDriverKey};
  DriverLimits limits;
};

struct SessionResult {
  std::optional<Outage> outage;       // NVML did not start
  std::map<unsigned, Outage> failed;  // by GPU
  bool culprit_is_open = false;       // some of those may have failed only because of another GPU
  std::string worker_failure;         // how the worker ended, unless it finished or was asked to stop
  int64_t rounds = 0;
};

// Runs one sampling worker, and stores its readings in the shared state as they arrive.
SessionResult run_session(const SessionPlan& plan, const MetricsSettings& settings, SharedNodeState& shared);

}  // namespace gpunode
