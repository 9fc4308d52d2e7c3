#pragma once

#include <string>
#include <vector>

#include "agent/device_plugin/plugin_config.h"
#include "agent/gpu_health_state.h"

// The devices that are advertised to the kubelet. Every RPC is answered from this data alone.
namespace gpunode {

constexpr std::string_view kGpuResource = "nvidia.com/gpu";

struct AdvertisedUnit {
  Unit unit;
  size_t gpu_index = 0;  // into AdvertisedDevices::gpus
  bool healthy = false;
};

struct Resource {
  std::string name;        // as pods ask for it
  std::string plain_name;  // before ".shared" was added
  int64_t replicas = 1;
  std::vector<AdvertisedUnit> units;

  // Looks up a device id, which ends in "::N" for a replica.
  [[nodiscard]] const AdvertisedUnit* find(std::string_view id) const;
};

struct AdvertisedDevices {
  PluginConfig config;  // with the list strategies that are in use
  std::vector<ScannedGpu> gpus;
  std::vector<Resource> resources;
  DevicePaths control_files;
  Strings extra_cdi_devices;
  bool breaks_single_strategy = false;
  Notices notices;  // where the configuration does not fit the GPUs

  [[nodiscard]] bool uses_mps(const Resource& resource) const {
    return config.uses_mps && resource.replicas > 1;
  }
};

// "" if MPS can share the GPU among that many replicas.
std::string why_not_for_mps(const ScannedGpu& gpu, int64_t replicas);

// The GPUs and MIG instances whose UUIDs are `held_back` are listed as unhealthy. A GPU's covers its
// instances.
AdvertisedDevices devices_to_advertise(const NodeScan& scan, const GpuHealthState& state,
                                       const PluginConfig& config, const Strings& held_back = {});

}  // namespace gpunode
