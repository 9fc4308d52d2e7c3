#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "runtimes/container.h"
#include "runtimes/services.h"

namespace gpunode {

struct Allocation {
  std::string pod_uid, container;
  Strings devices;  // the plugin's own ids: UUIDs, "<uuid>::<replica>", indexes, or GKE's "nvidia0"
  Delivery delivery = Delivery::unknown;
  GPUNODE_FIELDS(pod_uid, container, devices, delivery)
};

// The kubelet's own record of NVIDIA devices.
struct Checkpoint {
  std::string path;
  std::vector<Allocation> allocations;
  Strings resources, healthy_devices;
  GPUNODE_FIELDS(path, allocations, resources, healthy_devices)
};

struct DevicePlugin {
  int pid = 0;
  Strings list_strategies;
  std::string driver_root;
  bool passes_device_specs = false;
  GPUNODE_FIELDS(pid, list_strategies, driver_root, passes_device_specs)
};

struct InotifyUse {
  int64_t limit = 0, used_by_root = 0;
  std::string top_user;
  GPUNODE_FIELDS(limit, used_by_root, top_user)
};

[[nodiscard]] Result<Checkpoint> read_checkpoint(const Host& host);
[[nodiscard]] Result<DevicePlugin> read_device_plugin(const Host& host, const Services& services);
// Looks at every descriptor of every process.
[[nodiscard]] Result<InotifyUse> count_inotify(const Host& host);

}  // namespace gpunode
