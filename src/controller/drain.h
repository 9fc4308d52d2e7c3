#pragma once

#include <string>

#include "controller/state_machine.h"

namespace gpunode {

constexpr std::string_view kDrainJob = "controller-drain";

struct DrainRequest {
  std::string kubeconfig, node_name;
  std::string node_version;  // on which the order rests
  DrainOrder order;
  GPUNODE_FIELDS(kubeconfig, node_name, node_version, order)
};

struct DrainReply {
  std::optional<EvictionProgress> progress;  // empty if the Node has changed, or with a problem
  Strings evicted;
  std::string problem;
  GPUNODE_FIELDS(progress, evicted, problem)
};

// Lists the node's pods, and asks once for the eviction of each that has to leave.
void serve_drain_job(const DrainRequest& request);

}  // namespace gpunode
