#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

namespace gpunode {

struct PciDevice {
  std::string address;  // "0000:3b:00.0"
  unsigned device_id = 0;
  std::string driver;   // "" when none is bound
  bool silent = false;  // its configuration space reads as all ones
  bool virtual_function = false;
  std::optional<unsigned> link_width, max_link_width, port_max_width;
  Strings unassigned_bars;
  std::string iommu;            // its group's type: "DMA" and "DMA-FQ" translate, "identity" does not
  Strings redirecting_bridges;  // switch ports above it whose ACS sends peer traffic up to the CPU
  bool root_port_redirects = false;
  std::string pci_class;  // "0x030200"
  std::optional<int64_t> numa_node;
  Strings route;  // the path from the host bridge down
  GPUNODE_FIELDS(address, device_id, driver, silent, virtual_function, link_width, max_link_width,
                 port_max_width, unassigned_bars, iommu, redirecting_bridges, root_port_redirects, pci_class,
                 numa_node, route)
};

struct PciBus {
  std::vector<PciDevice> gpus, nvswitches;
  Strings adapters;  // the addresses of the functions that are made for RDMA
  GPUNODE_FIELDS(gpus, nvswitches, adapters)
};

// Whether each bridge redirects. Devices share bridges, whose configuration space is slow to read.
using BridgeCache = std::map<std::string, bool>;

[[nodiscard]] Result<PciBus> read_pci(const Host& host);
// Where a device is, what it is and what drives it. `directory` is its own in /sys/devices, if that is known.
PciDevice locate_pci_device(const Host& host, const std::string& address, std::string directory = "");
// Adds the widths of its link, and what ACS and the IOMMU do to its traffic.
void read_pci_link(const Host& host, PciDevice& device, BridgeCache& cache);
std::string directory_of(const PciDevice& device);
// Where a link in sysfs leads, or `path` if it is no link.
std::string follow_link(const Host& host, const std::string& path);
bool is_efa(const PciDevice& device);
// Whether a bridge's configuration space has ACS request or completion redirect switched on.
bool acs_redirects(std::string_view config);

}  // namespace gpunode
