#pragma once

#include <array>
#include <string>

#include "driver/discovery.h"
#include "driver/driver_events.h"
#include "driver/driver_limits.h"
#include "host/host.h"

namespace gpunode {

constexpr std::string_view kDriverJob = "driver";

// How much each GPU is asked.
enum class GpuDetail : uint8_t { identity, processes, health };
constexpr auto names_of(GpuDetail /*detail*/) {
  return std::to_array<std::string_view>({"identity", "processes", "health"});
}

struct DriverRequest {
  SessionRequest session;
  GpuDetail detail = GpuDetail::identity;
  bool start_cuda = false;
  bool await_fabric = false;  // where CUDA is not started, which would do the waiting
  GPUNODE_FIELDS(session, detail, start_cuda, await_fabric)
};

// A libcuda of another version than NVML's is not loaded.
SessionRequest session_for(const DriverFiles& files);

// Asks the driver in a worker. A GPU that hangs or crashes it costs only its own data.
DriverState query_driver(const std::string& root, const DriverRequest& request, const DriverLimits& limits);

void serve_driver_job(const Host& host, const DriverRequest& request);

}  // namespace gpunode
