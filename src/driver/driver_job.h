#pragma once

#include <optional>
#include <string>

#include "base/fields.h"
#include "base/worker.h"
#include "driver/gpu.h"
#include "host/host.h"

namespace gpunode {

constexpr std::string_view kDriverJob = "driver";

struct DriverRequest {
  std::string root;        // as given with --root
  std::string nvml, cuda;  // under that root; `cuda` may be empty
  bool health = false, process_utilization = false, start_cuda = false;
  std::optional<unsigned> only_gpu;
  std::vector<unsigned> left_out;  // these GPUs get a fault of the kind kLeftOut, and no call
  GPUNODE_FIELDS(root, nvml, cuda, health, process_utilization, start_cuda, only_gpu, left_out)
};

// Asks the driver in a worker. A GPU that hangs or crashes it costs only its own data.
DriverState query_driver(const DriverRequest& request, Clock::time_point deadline);

// The worker's side. Its messages are {"call", "gpu"?} before each call, {"gpu", "data", "done"} and
// {"state"}.
void serve_driver_job(const Host& host, const DriverRequest& request);

}  // namespace gpunode
