#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"

// What passes between a worker's NvmlSession and its parent's DriverWatch.
namespace gpunode {

constexpr unsigned kMaxGpus = 64;

struct SessionRequest {
  std::string nvml, cuda;            // under the root; `cuda` may be empty
  std::vector<unsigned> only, skip;  // GPUs; `only` is empty for all
  GPUNODE_FIELDS(nvml, cuda, only, skip)

  [[nodiscard]] std::vector<unsigned> chosen(unsigned count) const {
    std::vector<unsigned> gpus;
    for (unsigned gpu = 0; gpu < count; ++gpu) {
      if ((only.empty() || std::ranges::count(only, gpu) > 0) && std::ranges::count(skip, gpu) == 0)
        gpus.push_back(gpu);
    }
    return gpus;
  }
};

struct DriverEvent {
  std::optional<unsigned> gpu;       // none for the driver as a whole
  std::string call;                  // that begins now
  std::optional<DriverState> state;  // without its GPUs
  std::optional<Gpu> data;           // all that the GPU has said so far
  bool done = false;                 // the GPU owes no further answer,
  std::optional<int64_t> again_ms;   // or none before this has passed
  GPUNODE_FIELDS(gpu, call, state, data, done, again_ms)
};

// A worker that has more to say has a reply of its own, with this same field.
struct DriverReply {
  std::optional<DriverEvent> driver;
  GPUNODE_FIELDS(driver)
};

}  // namespace gpunode
