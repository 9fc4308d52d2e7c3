#pragma once

#include <string_view>

namespace gpunode {

// The CDI vendor of NVIDIA's plugin. The kubelet replays CDI names when a container restarts, so the names
// must stay valid after a switch of plugins.
constexpr std::string_view kPluginVendor = "k8s.device-plugin.nvidia.com";
// This path is fixed, whatever the kubelet's --root-dir.
constexpr std::string_view kPluginDirectory = "/var/lib/kubelet/device-plugins";

}  // namespace gpunode
