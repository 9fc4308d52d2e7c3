#pragma once

#include <string>

#include "host/host.h"

// Limits the driver's libraries to the devices that the container was given.
namespace gpunode {

// NVML makes a node for every GPU that it sees, unless /proc/driver/nvidia/params says not to.
// This mounts a copy with that setting over the container's file.
[[nodiscard]] Result<void> forbid_new_device_nodes(const Host& image);

// Writes an application profile by which EGL and Vulkan list only the GPUs in the container's /dev.
[[nodiscard]] Result<void> limit_graphics_to_own_gpus(const Host& image);

// Gives each node in the container's /dev/dri its link in by-path, by which programs tell the GPUs apart.
[[nodiscard]] Result<void> link_drm_nodes_by_path(const Host& image);

// Whether the container has the machine's own /dev, in which nothing may be made.
bool shares_devices(const Host& image);

// Lets every user enter a directory below /dev, which some runtimes create with access for root only.
[[nodiscard]] Result<void> open_up_device_directory(const Host& image, const std::string& path, mode_t mode);

}  // namespace gpunode
