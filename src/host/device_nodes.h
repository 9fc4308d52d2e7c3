#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

namespace gpunode {

constexpr uint32_t kNvidiaMajor = 195;
constexpr uint32_t kControlMinor = 255;

struct DeviceNode {
  std::string path;
  uint32_t major_number = 0, minor_number = 0;
  uint32_t mode = 0, uid = 0, gid = 0;
  GPUNODE_FIELDS(path, major_number, minor_number, mode, uid, gid)

  // /dev/nvidia0, as opposed to the control nodes.
  [[nodiscard]] bool is_gpu() const;
};
using DeviceNodes = std::vector<DeviceNode>;

// The character devices /dev/nvidia* and /dev/dxg.
[[nodiscard]] Result<DeviceNodes> read_device_nodes(const Host& root);
const DeviceNode* find_node(const DeviceNodes& nodes, std::string_view path);
// NVIDIA's character majors by name, from /proc/devices.
std::map<std::string, uint32_t> read_device_majors(const Host& host);

}  // namespace gpunode
