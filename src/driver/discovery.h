#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/fields.h"
#include "host/device_nodes.h"
#include "host/host.h"

namespace gpunode {

constexpr std::string_view kOperatorRoot = "/run/nvidia/driver";
constexpr std::string_view kNvmlSoname = "libnvidia-ml.so.1";
constexpr std::string_view kCudaSoname = "libcuda.so.1";

// How the driver was installed.
enum class DriverLayout : uint8_t { none, packages, runfile, gpu_operator, gke, talos, nixos, wsl, custom };
constexpr auto names_of(DriverLayout /*tag*/) {
  return std::to_array<std::string_view>(
      {"", "packages", "runfile", "operator", "gke", "talos", "nixos", "wsl", "custom"});
}

// The driver's user-space half. Paths are the node's own, with the driver root in front.
struct DriverFiles {
  DriverLayout layout = DriverLayout::none;
  std::string root;
  std::string nvml, nvml_version;
  std::string cuda, cuda_version;  // the driver version in libcuda's file name
  Strings libraries;               // the names of all files of the driver's version
  DeviceNodes nodes;               // a driver container has a /dev of its own
  Strings searched;
  Strings problems;     // files that are there, and damaged or unreadable
  bool denied = false;  // some directory could not be searched, for lack of permission
  // --driver-root chose this driver, and the PCI bus has no NVIDIA GPU. NVML may be a mock, and cannot load
  // the kernel module by accident, so it may be called without one.
  bool needs_no_module = false;
  std::string linux_library;  // under WSL, a libcuda or NVML that does not come from Windows
  GPUNODE_FIELDS(layout, root, nvml, nvml_version, cuda, cuda_version, libraries, nodes, searched, problems,
                 denied, needs_no_module, linux_library)

  [[nodiscard]] bool found() const { return !nvml.empty() || !cuda.empty(); }
  [[nodiscard]] const std::string& version() const { return nvml.empty() ? cuda_version : nvml_version; }
};

// Searches `only_root`, or else every known driver root. If there are several drivers, prefers the one whose
// version matches the kernel module.
DriverFiles find_driver(const Host& host, const std::string& module_version,
                        const std::string& only_root = "");

// "550.54.15" for ".../libcuda.so.550.54.15"; "" for ".../libcuda.so.1".
std::string version_in_file_name(std::string_view path);

}  // namespace gpunode
