#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"

// The messages between a worker's NvmlSession and its parent's DriverWatch.
namespace gpunode {

constexpr unsigned kMaxGpus = 64;

struct SessionRequest {
  std::string nvml, cuda;            // under the root; `cuda` may be empty
  std::vector<unsigned> only, skip;  // GPU indexes; an empty `only` means all GPUs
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
  std::string call;                  // the call that is about to be made
  std::optional<DriverState> state;  // without its GPUs
  std::optional<Gpu> data;           // everything read from the GPU so far
  bool done = false;                 // no more calls for this GPU are expected
  std::optional<int64_t> again_ms;   // with `done`: the next reading starts after this delay
  GPUNODE_FIELDS(gpu, call, state, data, done, again_ms)
};

// A worker that sends more than driver events has its own reply type, with this same field.
struct DriverReply {
  std::optional<DriverEvent> driver;
  GPUNODE_FIELDS(driver)
};

}  // namespace gpunode
