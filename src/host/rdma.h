#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/pci.h"

// RDMA adapters, from sysfs alone. Reading them asks their firmware, so it belongs in a worker.
namespace gpunode {

constexpr std::string_view kRdmaClass = "/sys/class/infiniband";

enum class LinkLayer : uint8_t { unknown, infiniband, roce, efa };
constexpr auto names_of(LinkLayer /*tag*/) {
  return std::to_array<std::string_view>({"unknown", "infiniband", "roce", "efa"});
}

struct RdmaGid {
  unsigned index = 0;
  std::string value;
  std::optional<bool> is_v2;
  GPUNODE_FIELDS(index, value, is_v2)

  [[nodiscard]] bool is_routable() const { return is_v2 != false && !value.starts_with("fe80"); }
};

struct RdmaPort {
  unsigned number = 1;
  std::string state, physical_state;  // "ACTIVE", "LinkUp"; "" if they could not be read
  std::string rate;                   // "400 Gb/sec (4X NDR)"; "" while the link is down
  LinkLayer link_layer = LinkLayer::unknown;
  std::string guid, partition_key;  // InfiniBand only; the key is the first, which NCCL uses
  std::vector<RdmaGid> gids;        // of a RoCE port in use: those among the first `gid_slots_read`
  unsigned gid_slots_read = 0;
  GPUNODE_FIELDS(number, state, physical_state, rate, link_layer, guid, partition_key, gids, gid_slots_read)

  [[nodiscard]] bool is_active() const { return state == "ACTIVE"; }
  [[nodiscard]] bool is_down() const { return state == "DOWN"; }
  // In whole Gb/s; 0 if it is not known.
  [[nodiscard]] unsigned gbps() const;
};

// One PCI function. A card with two ports usually has two.
struct RdmaAdapter {
  std::string name;  // "mlx5_0", which can change at a reboot; "" if the function has no RDMA device
  PciDevice pci;     // its link and bridges are read only by read_adapter_link()
  std::string firmware, board, type, guid;
  std::string verbs_device;         // "uverbs0"
  std::string parent;               // the address of a virtual function's physical one
  unsigned pcie_gigatransfers = 0;  // a second, for each lane
  bool has_default_route = false, manages_nvswitches = false;
  std::vector<RdmaPort> ports;
  GPUNODE_FIELDS(name, pci, firmware, board, type, guid, verbs_device, parent, pcie_gigatransfers,
                 has_default_route, manages_nvswitches, ports)

  // Its PCI address. A software device has none, and goes by its name.
  [[nodiscard]] const std::string& id() const { return pci.address.empty() ? name : pci.address; }
  // What the functions of one card share.
  [[nodiscard]] std::string card() const { return id().substr(0, id().rfind('.')); }
};
using RdmaAdapters = std::vector<RdmaAdapter>;
using PortCounters = std::map<std::string, uint64_t>;

// In PCI order, with those of `bus.adapters` that have no RDMA device. It reads no counter.
[[nodiscard]] Result<RdmaAdapters> read_rdma_adapters(const Host& host, const PciBus& bus);

// These cost more, so they are only for the ports that are in use.
void read_adapter_link(const Host& host, RdmaAdapter& adapter, BridgeCache& bridges);
void read_gids(const Host& host, const std::string& adapter, RdmaPort& port);
// The counters of physical errors, by their names in sysfs.
PortCounters read_error_counters(const Host& host, const std::string& adapter, const RdmaPort& port);

}  // namespace gpunode
