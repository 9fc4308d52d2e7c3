#pragma once

#include "agent/device_plugin/advertised_devices.h"

namespace gpunode {

// `count` of the available ids, with all the required ones. Whole GPUs are those best linked with each other;
// replicas and MIG instances are spread over the GPUs, or packed onto them.
Strings prefer_devices(const AdvertisedDevices& offer, const Resource& resource, const Views& available,
                       const Views& required, size_t count);

}  // namespace gpunode
