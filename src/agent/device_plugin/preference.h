#pragma once

#include "agent/device_plugin/advertised_devices.h"

namespace gpunode {

// Chooses `count` of the available ids, including all required ones. For whole GPUs, it picks those with the
// best links to each other. Replicas and MIG instances are spread over the GPUs, or packed onto them.
Strings prefer_devices(const AdvertisedDevices& advertised, const Resource& resource, const Views& available,
                       const Views& required, size_t count);

}  // namespace gpunode
