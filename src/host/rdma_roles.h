#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "host/rdma.h"

// What each RDMA port is for, told from the node itself. docs/network.md has the rules.
namespace gpunode {

// Only a `compute` port carries the traffic of GPUs. One that is down keeps that role if it should be up.
enum class PortRole : uint8_t { compute, storage, management, virtual_function, unused };
constexpr auto names_of(PortRole /*tag*/) {
  return std::to_array<std::string_view>({"compute", "storage", "management", "virtual", "unused"});
}

// As in `nvidia-smi topo`: one PCIe switch, several, one host bridge, one NUMA node, or none of those.
enum class PciDistance : uint8_t { pix, pxb, phb, node, sys };
constexpr auto names_of(PciDistance /*tag*/) {
  return std::to_array<std::string_view>({"PIX", "PXB", "PHB", "NODE", "SYS"});
}
PciDistance distance_between(const PciDevice& one, const PciDevice& other);
// How many steps of their routes two devices share, from the host bridge down.
size_t shared_depth(const PciDevice& one, const PciDevice& other);

struct PlacedPort {
  std::string adapter, address;  // the adapter's name, and its id()
  std::string firmware, board, type;
  RdmaPort link;
  PortRole role = PortRole::unused;
  std::string reason;  // for the role
  std::string gpu;     // the nearest, by address; "" if that cannot be told
  PciDistance distance = PciDistance::sys;
  std::optional<unsigned> rail;  // a compute port's place among them, in PCI order
  GPUNODE_FIELDS(adapter, address, firmware, board, type, link, role, reason, gpu, distance, rail)

  // "mlx5_3:1", as NCCL_IB_HCA takes it
  [[nodiscard]] std::string name() const { return adapter + ":" + std::to_string(link.number); }
  // The same after a reboot too.
  [[nodiscard]] std::string key() const { return address + "/" + std::to_string(link.number); }
  [[nodiscard]] bool is_compute() const { return role == PortRole::compute; }
  [[nodiscard]] bool is_in_use() const { return is_compute() || role == PortRole::storage; }
};
using PlacedPorts = std::vector<PlacedPort>;

// A pure function. `were_up` has the keys of the ports that had a link earlier in this boot.
PlacedPorts place_ports(const RdmaAdapters& adapters, const std::vector<PciDevice>& gpus,
                        const Strings& were_up = {});

}  // namespace gpunode
