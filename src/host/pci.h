#pragma once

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
  GPUNODE_FIELDS(gpus, nvswitches)
};

// NVIDIA's devices only.
[[nodiscard]] Result<PciBus> read_pci(const Host& host);
// Whether a bridge's configuration space has ACS request or completion redirect switched on.
bool acs_redirects(std::string_view config);

}  // namespace gpunode
