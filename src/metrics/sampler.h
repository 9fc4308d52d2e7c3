#pragma once

#include <future>
#include <map>

#include "daemon/backoff.h"
#include "metrics/driver_session.h"

namespace gpunode {

// Decides which workers read the GPUs. While all is well, one worker stays and holds the devices. While a
// GPU fails or needs a reset, each round has a worker of its own, and a failed GPU is tried by itself.
class Sampler {
 public:
  Sampler(const MetricsSettings& settings, SharedNodeState& shared);

  void sample_once(const DriverLimits& limits);
  // Until the daemon stops.
  void keep_sampling();

 private:
  struct Suspect {
    Backoff backoff;
    Clock::time_point next_try;
    std::future<bool> answered;  // valid while it is being tried
  };

  [[nodiscard]] std::optional<SessionPlan> plan(const DriverLimits& limits);
  SessionResult read_together(const SessionPlan& plan);
  bool read_alone(SessionPlan plan, unsigned gpu);
  void try_suspects(const SessionPlan& plan);
  void collect_retries();
  // Returns when to begin the next.
  Clock::time_point run_round();

  const MetricsSettings* settings_;
  SharedNodeState* shared_;
  Backoff restarts_;
  std::map<unsigned, Suspect> suspects_;
};

}  // namespace gpunode
