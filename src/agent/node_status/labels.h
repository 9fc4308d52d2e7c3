#pragma once

#include <map>
#include <string>

#include "agent/device_plugin/advertised_devices.h"

namespace gpunode {

using NodeLabels = std::map<std::string, std::string>;

constexpr std::string_view kCountLabel = "nvidia.com/gpu.count";
constexpr std::string_view kTimestampLabel = "nvidia.com/gfd.timestamp";

// The labels that GPU Feature Discovery would set, except its timestamp.
NodeLabels labels_of(const NodeScan& scan, const AdvertisedDevices& advertised);
// Whether labels_of() sets this label only in some states, so that it must be removed in the others. The rest
// under nvidia.com/ are always set, or belong to the GPU Operator or the user.
bool is_removable_label(std::string_view key);

}  // namespace gpunode
