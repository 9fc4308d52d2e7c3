#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"
#include "inject/driver_parts.h"
#include "inject/repairs.h"

// All that a container could be given on this node, as plain data.
namespace gpunode {

struct DeviceFile {
  std::string path, host_path;  // they differ when only a driver container's /dev has the node
  Capabilities serves = kAllCapabilities;
  bool operator==(const DeviceFile&) const = default;
};
using DeviceFiles = std::vector<DeviceFile>;

// A whole GPU, or one MIG instance.
struct GpuDevice {
  std::string index;  // "3", or "3:1"
  std::string uuid;
  DeviceFiles files;
  std::string problem;    // why it cannot be given to a container; "" if it can
  bool is_split = false;  // a GPU in MIG mode: programs run only on its instances
  std::optional<unsigned> brand;
  std::string compute_capability;
  std::string name, address;
  std::optional<unsigned> minor_number;
  Strings other_ids;  // the older spellings of a MIG instance

  // By index, UUID, PCI address or one of `other_ids`.
  [[nodiscard]] bool is_called(std::string_view id) const;
};

struct Inventory {
  std::string driver_version;
  std::optional<int64_t> cuda_version;
  bool takes_compat = false;  // no GPU is of a kind that refuses a forward-compatibility libcuda
  std::vector<GpuDevice> devices;
  DeviceFiles control_files;
  std::vector<DriverPart> parts;
  Strings warnings;
};

// Fails if the wanted capabilities cannot work with this driver. ETIMEDOUT and EACCES mean that the driver
// could not be examined.
[[nodiscard]] Result<Inventory> take_inventory(const NodeAccess& node,
                                               Capabilities wanted = kAllCapabilities);

// The device files that match, from the node's /dev or else the driver root's.
DeviceFiles find_device_files(const Host& host, const std::string& driver_root, std::string_view pattern);

}  // namespace gpunode
