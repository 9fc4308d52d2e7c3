#pragma once

#include <array>
#include <string>

#include "driver/discovery.h"
#include "driver/driver_events.h"
#include "driver/driver_limits.h"
#include "host/host.h"

namespace gpunode {

constexpr std::string_view kDriverJob = "driver";

// How much to read from each GPU.
enum class GpuDetail : uint8_t { identity, processes, health };
constexpr auto names_of(GpuDetail /*detail*/) {
  return std::to_array<std::string_view>({"identity", "processes", "health"});
}

struct DriverRequest {
  SessionRequest session;
  GpuDetail detail = GpuDetail::identity;
  bool start_cuda = false;
  bool await_fabric = false;  // wait for fabric registration; cuInit does that by itself, if it is called
  GPUNODE_FIELDS(session, detail, start_cuda, await_fabric)
};

// Leaves libcuda out if its version differs from NVML's.
SessionRequest session_for(const DriverFiles& files);

// Queries the driver in a worker. If one GPU hangs or crashes the worker, the other GPUs are still read.
DriverState query_driver(const std::string& root, const DriverRequest& request, const DriverLimits& limits);

void serve_driver_job(const Host& host, const DriverRequest& request);

}  // namespace gpunode
