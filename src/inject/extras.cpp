#include "inject/extras.h"

#include "inject/edits.h"

namespace gpunode {

DeviceFiles find_extra_files(const Host& host, const NodeAccess& node, const Extra& extra) {
  const std::string driver_root = node.driver_root.value_or(std::string(kOperatorRoot));
  DeviceFiles files;
  for (const std::string_view pattern : words(extra.device_patterns)) {
    const DeviceFiles found = find_device_files(host, driver_root, pattern);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

Tree extra_edits(const Host& host, const Extra& extra, const DeviceFiles& files) {
  Tree edits = device_edits(files);
  for (const std::string& path : owned(words(extra.mounts))) {
    if (host.exists(path)) edits.at("mounts").push(mount_edit({.host_path = path, .container_path = path}));
  }
  return edits;
}

std::string_view imex_channel_of(const DeviceFile& file) { return cut(file.path, kImexChannel).second; }

}  // namespace gpunode
