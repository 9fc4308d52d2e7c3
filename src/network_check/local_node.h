#pragma once

#include "base/clock.h"
#include "checks/check.h"
#include "checks/steps.h"
#include "host/host.h"
#include "network_check/run.h"

// This rank's own node: what it can offer for the test.
namespace gpunode {

struct LocalEndpoint {
  EndpointOffer offer;
  TestedGpu gpu;
  PortCounts counters;  // before the run
};

struct LocalNode {
  std::string set_aside;
  std::vector<LocalEndpoint> endpoints;
  WorkOrder work;    // what all its workers share
  std::string kind;  // as in RankOffer
};

// Of the request, only what chooses GPUs and NCCL counts.
LocalNode survey_local_node(const CheckRequest& request, Seconds timeout);

// The error counters of its port, read in a worker. Empty if they cannot be read.
PortCounts read_port_counts(const std::string& root, const EndpointOffer& endpoint, Seconds timeout);

constexpr std::string_view kPortCountsJob = "check-network-counters";
void serve_port_counts_job(const Host& host, const EndpointOffer& endpoint);

}  // namespace gpunode
