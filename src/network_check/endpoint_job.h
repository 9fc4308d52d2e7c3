#pragma once

#include "checks/steps.h"
#include "host/host.h"
#include "network_check/nccl_log.h"
#include "network_check/protocol.h"

// The worker that is one rank of one NCCL communicator.
namespace gpunode {

constexpr std::string_view kEndpointJob = "check-network";

struct EndpointOrder {
  WorkOrder work;  // its one step has the GPUs that CUDA is shown, with the endpoint's own first
  EndTask task;
  std::string interface;  // for NCCL's sockets, unless the site has chosen one
  GPUNODE_FIELDS(work, task, interface)
};

// The first three are as in CheckReply. The outcome of a run that ended has its bus bandwidth as the figure.
struct EndpointReply {
  std::optional<DriverEvent> driver;
  std::optional<Outcome> outcome;
  bool gave_up = false;
  std::string id;
  std::optional<NcclLog> log;
  GPUNODE_FIELDS(driver, outcome, gave_up, id, log)
};

void serve_endpoint_job(const Host& host, const EndpointOrder& order);

}  // namespace gpunode
