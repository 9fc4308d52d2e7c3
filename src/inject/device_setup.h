#pragma once

#include <string_view>

#include "base/result.h"

// The worker behind missing_device_nodes() of repairs.h.
namespace gpunode {

constexpr std::string_view kDeviceNodesJob = "device-nodes";

// Returns only with the reason that it cannot work.
Error run_device_nodes_worker();

}  // namespace gpunode
