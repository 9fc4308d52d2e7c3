#pragma once

#include <deque>
#include <memory>

#include "checks/card.h"
#include "checks/sensors.h"
#include "checks/steps.h"
#include "host/host.h"

namespace gpunode {

// The test of a step whose NCCL is meant to leave the node.
constexpr std::string_view kNetworkTest = "network";

// The driver as a `check` worker sees it: CUDA is shown the GPUs of the order's steps, and no others.
// A call that fails ends the worker through give_up(), so tests read as if none could.
class Session {
 public:
  Session(const Host& host, WorkOrder order);

  [[nodiscard]] const WorkOrder& order() const { return order_; }
  [[nodiscard]] const Host& host() const { return *host_; }
  // Makes its context on first use.
  Card& card(const TestedGpu& gpu);
  Sensors sensors(const TestedGpu& gpu);
  // Gives the GPUs back, so that the next worker finds their memory free and may use one in exclusive mode.
  void close();

 private:
  WorkOrder order_;
  const Host* host_;
  Strings uuids_;       // by CUDA's ordinal
  NvmlSession driver_;  // NCCL asks for NVML by name too
  std::unique_ptr<cuda::Library> cuda_;
  std::deque<Card> cards_;
};

// A test of one step.
using GpuTest = Outcome(Session& session, const std::vector<TestedGpu>& gpus);
GpuTest test_cuda, test_memory, test_device_bandwidth, test_host_bandwidth, test_peer_bandwidth, test_compute,
    test_burn_in, test_nccl;

// The worker's side of run_steps().
void serve_steps(const Host& host, const WorkOrder& order);

}  // namespace gpunode
