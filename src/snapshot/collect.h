#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "snapshot/snapshot.h"

namespace gpunode {

enum class Scope : uint8_t {
  everything,  // for doctor and snapshot
  gpus,
  processes,  // its cost follows the GPU processes, not the node's
  holders,    // those, and whatever has a device open
};

struct CollectRequest {
  std::string root = "/", driver_root;
  Target target;
  Scope scope = Scope::everything;

  std::chrono::duration<double> timeout{10};
  std::vector<unsigned> left_out;  // GPUs that NVML is not asked about
};

// Looks at the node through workers. Whatever is not there by the timeout is marked as unreadable.
Snapshot collect(const CollectRequest& request);

// Why NVML must not be loaded, judging by the system job's sections; "" if it may be.
std::string why_not_ask_driver(const Snapshot& snapshot);

}  // namespace gpunode
