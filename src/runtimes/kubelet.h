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

// What a device plugin gave to a container, or one device of a pod's DRA claim.
struct Allocation {
  std::string pod_uid, container;  // the kubelet does not record which containers use a claim
  // UUIDs, "<uuid>::<replica>", indexes, "nvidia0" by the minor number, or "nvidia0/gi3" for a MIG instance.
  Strings devices;
  Delivery delivery = Delivery::unknown;

  std::string claim, claim_device;  // "ml/train-gpu", and "gpu-0" once it is prepared
  Strings cdi_devices;
  std::string gpu_node;
  bool is_for_admin = false;  // such a claim holds nothing, so `devices` is empty
  int64_t waits_since = 0;    // for the driver to prepare it
  GPUNODE_FIELDS(pod_uid, container, devices, delivery, claim, claim_device, cdi_devices, gpu_node,
                 is_for_admin, waits_since)

  [[nodiscard]] bool is_of_claim() const { return !claim.empty(); }
  [[nodiscard]] bool awaits_driver() const { return is_of_claim() && claim_device.empty(); }
};

// The kubelet's own records of NVIDIA devices. All but the allocations are of device plugins only.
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

[[nodiscard]] Result<Checkpoint> read_checkpoint(const Host& host, const Services* services = nullptr);
[[nodiscard]] Result<DevicePlugin> read_device_plugin(const Host& host, const Services& services);
// Looks at every descriptor of every process.
[[nodiscard]] Result<InotifyUse> count_inotify(const Host& host);

}  // namespace gpunode
