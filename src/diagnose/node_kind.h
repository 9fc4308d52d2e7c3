#pragma once

#include "snapshot/snapshot.h"

// What kind of node this is. It is worked out once, and both the rules and their advice follow it.
namespace gpunode {

// Who installs and changes the driver.
enum class DriverManager : uint8_t {
  packages,
  runfile,
  gpu_operator,
  cluster_installer,
  cloud_image,
  nixos,
  talos,
  windows,
  jetpack,
  guests_host,  // the kernel module belongs to the host of this system container
};
constexpr auto names_of(DriverManager /*tag*/) {
  return std::to_array<std::string_view>({"packages", "runfile", "operator", "cluster-installer",
                                          "cloud-image", "nixos", "talos", "windows", "jetpack", "host"});
}

struct NodeKind {
  DriverManager driver_manager = DriverManager::packages;
  bool nested = false;       // a system container, such as an LXC guest
  bool rootless = false;     // some of its containers are started without the machine's root
  bool workstation = false;  // it has no scheduler and no container runtime
  GPUNODE_FIELDS(driver_manager, nested, rootless, workstation)
};

NodeKind kind_of_node(const Snapshot& snapshot);

// The first component of that kind that runs, else the first of that kind, else null.
const Component* find_component(const Snapshot& snapshot, ComponentKind kind);
bool component_runs(const Snapshot& snapshot, ComponentKind kind);

// gpunode's agent counts as the one or the other, by its mode.
const Process* running_device_plugin(const Snapshot& snapshot);
const Process* running_dra_driver(const Snapshot& snapshot);
// Whether a DRA driver is meant to run here, or has left claims.
bool uses_dra(const Snapshot& snapshot);

}  // namespace gpunode
