#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"
#include "host/system.h"

// The container runtimes that have no daemon and no OCI configuration: Enroot, Apptainer and LXC.
namespace gpunode {

struct Enroot {
  std::string nvidia_hook;     // "" if it has no executable one
  std::string missing_plugin;  // the Pyxis plugin that Slurm requires, if its file is gone
  GPUNODE_FIELDS(nvidia_hook, missing_plugin)
};

struct Apptainer {
  std::string config_directory;
  bool uses_container_cli = false;  // --nv calls nvidia-container-cli
  bool lists_libcuda = false;       // in nvliblist.conf
  bool cache_has_libcuda = false;   // --nv takes the libraries from the node's ld.so.cache
  GPUNODE_FIELDS(config_directory, uses_container_cli, lists_libcuda, cache_has_libcuda)
};

// Character devices that a guest may read and write. A number that is not set stands for any.
struct LxcDeviceRule {
  std::optional<uint32_t> major_number, minor_number;
  GPUNODE_FIELDS(major_number, minor_number)
};

// A guest that is given NVIDIA's devices.
struct LxcGuest {
  std::string config;
  Strings devices;           // the node's files that are bound into it
  Strings missing_devices;   // those that the node does not have
  bool is_filtered = false;  // its cgroup denies every device that `allowed` does not cover
  std::vector<LxcDeviceRule> allowed;
  GPUNODE_FIELDS(config, devices, missing_devices, is_filtered, allowed)
};

struct Launchers {
  std::string container_cli;  // the path of nvidia-container-cli; "" if there is none
  std::optional<Enroot> enroot;
  std::optional<Apptainer> apptainer;
  std::vector<LxcGuest> lxc_guests;
  GPUNODE_FIELDS(container_cli, enroot, apptainer, lxc_guests)
};

[[nodiscard]] Result<Launchers> read_launchers(const Host& host, const System& system);

}  // namespace gpunode
