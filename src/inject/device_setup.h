#pragma once

#include <string_view>

#include "base/fields.h"
#include "host/host.h"

// The worker behind missing_device_nodes() of repairs.h.
namespace gpunode {

constexpr std::string_view kDeviceNodesJob = "device-nodes";

struct DeviceNodesRequest {
  std::string root;
  GPUNODE_FIELDS(root)
};

void serve_device_nodes_job(const Host& host, const DeviceNodesRequest& request);

}  // namespace gpunode
