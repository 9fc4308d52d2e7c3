#pragma once

#include "checks/check.h"
#include "network_check/coordinator.h"

// NCCL between nodes. docs/check-network.md describes the rounds, the verdicts and the JSON.
namespace gpunode {

struct NetworkCheckRequest {
  Launch launch;
  CheckRequest node;  // only what chooses GPUs and NCCL counts
  CoordinatorSettings coordinator;
};

// For rank 0. Fails if it cannot listen.
[[nodiscard]] Result<NetworkRun> lead_network_check(NetworkCheckRequest request);
// For all others. Fails if the rank did not stay to the end of the run.
[[nodiscard]] Result<void> join_network_check(const NetworkCheckRequest& request);

}  // namespace gpunode
