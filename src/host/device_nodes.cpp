#include "host/device_nodes.h"

#include <algorithm>

namespace gpunode {

bool DeviceNode::is_gpu() const { return to_unsigned(cut(path, "/dev/nvidia").second).has_value(); }

Result<DeviceNodes> read_device_nodes(const Host& root) {
  constexpr size_t kMaxNodes = 512;
  const Result<Strings> names = root.list("/dev");
  if (!names && !names.error().is_absence()) return fail(names.error());
  DeviceNodes nodes;
  for (const std::string& name : names.value_or(Strings())) {
    if ((!name.starts_with("nvidia") && name != "dxg") || nodes.size() == kMaxNodes) continue;
    const std::string path = "/dev/" + name;
    const Result<FileInfo> info = root.stat(path);
    if (!info || !info->is_character_device()) continue;
    nodes.push_back({.path = path,
                     .major_number = info->device_major,
                     .minor_number = info->device_minor,
                     .mode = info->mode & 0777U,
                     .uid = info->uid,
                     .gid = info->gid});
  }
  return nodes;
}

const DeviceNode* find_node(const DeviceNodes& nodes, std::string_view path) {
  const auto found = std::ranges::find(nodes, path, &DeviceNode::path);
  return found != nodes.end() ? &*found : nullptr;
}

std::map<std::string, uint32_t> read_device_majors(const Host& host) {
  const std::string text = host.read("/proc/devices").value_or("");
  std::map<std::string, uint32_t> majors;
  for (const std::string_view line : lines(cut(text, "Block devices").first)) {
    const auto [number, name] = cut(trim(line), " ");
    const auto major_number = to_unsigned(number);
    if (major_number && name.starts_with("nvidia"))
      majors[std::string(name)] = static_cast<uint32_t>(*major_number);
  }
  return majors;
}

}  // namespace gpunode
