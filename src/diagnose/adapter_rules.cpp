#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "diagnose/network.h"

// The adapters themselves: that they are there, their firmware, and their way to the GPUs.
namespace gpunode {
namespace {

using AdapterList = std::vector<const RdmaAdapter*>;

Draft& raise_missing(const std::string& subject, Findings& out) {
  return out.raise("rdma-nic-missing", subject, "an RDMA adapter is missing");
}

// One function for each card that has a compute port.
AdapterList compute_cards(const Node& node) {
  AdapterList cards;
  for (const PlacedPort& port : node.ports()) {
    if (!port.is_compute()) continue;
    const RdmaAdapter& adapter = adapter_of(node, port);
    if (cards.empty() || cards.back()->card() != adapter.card()) cards.push_back(&adapter);
  }
  return cards;
}

bool is_beside_a_gpu(const Node& node, const RdmaAdapter& adapter) {
  return std::ranges::any_of(node->pci->gpus, [&](const PciDevice& gpu) {
    return distance_between(adapter.pci, gpu) <= PciDistance::pxb;
  });
}

bool lacks_its_device(const Node& node, const RdmaAdapter& adapter) {
  const std::string& driver = adapter.pci.driver;
  if (!adapter.name.empty() || adapter.pci.virtual_function || adapter.manages_nvswitches ||
      adapter.has_default_route)
    return false;
  return driver.empty() || (!node->network->is_namespaced && (driver.starts_with("mlx") || driver == "efa"));
}

// An Ethernet card need not be meant for RDMA. It is, if it sits where its like carry the GPUs' traffic.
void functions_without_device(const Node& node, const AdapterList& cards, Findings& out) {
  const RdmaAdapters& adapters = node->network->adapters;
  for (const RdmaAdapter& adapter : adapters) {
    if (!lacks_its_device(node, adapter)) continue;
    const bool has_working_like = std::ranges::any_of(node.ports(), [&](const PlacedPort& port) {
      const RdmaAdapter& other = adapter_of(node, port);
      return port.is_compute() && other.pci.device_id == adapter.pci.device_id &&
             other.pci.pci_class == adapter.pci.pci_class &&
             other.id().ends_with(adapter.id().substr(adapter.card().size())) &&
             is_beside_a_gpu(node, other) == is_beside_a_gpu(node, adapter);
    });
    const bool is_only_for_rdma = adapter.pci.pci_class.starts_with("0x0207") || is_efa(adapter.pci);
    if (!has_working_like && !(is_only_for_rdma && cards.empty())) continue;
    // A spare card is not missed, and nor are cards that the node may never have used.
    const size_t gpus = node->pci->gpus.size();
    const auto idle = static_cast<size_t>(std::ranges::count(adapters, "", &RdmaAdapter::name));
    const bool is_needed =
        has_working_like ? gpus < 2 || cards.size() % gpus != 0 : idle >= std::max<size_t>(2, gpus / 2);
    raise_missing(adapter.id(), out)
        .as(is_needed ? Severity::error : Severity::warning)
        .seen(adapter.id(), adapter.pci.driver.empty()
                                ? "on the PCI bus, and no driver is bound to it"
                                : fmt::format("bound to {}, and it has no RDMA device", adapter.pci.driver));
  }
}

void adapters_that_left(const Node& node, Findings& out) {
  if (node->network->is_namespaced) return;
  for (const PortHistory& history : *node->port_history) {
    const std::string address(cut(history.key, "/").first);
    if (!history.is_compute || std::ranges::count(node->network->adapters, address, &RdmaAdapter::id) > 0)
      continue;
    raise_missing(address, out)
        .seen(fmt::format("{} ({})", history.name, address),
              "it was up earlier in this boot, and has left the PCI bus");
  }
}

// Compares the GPUs by the cards that share a switch with them.
void gpus_without_adapter(const Node& node, const AdapterList& cards, Findings& out) {
  const std::vector<PciDevice>& gpus = node->pci->gpus;
  if (gpus.size() < 4 || cards.empty() || cards.size() % gpus.size() == 0) return;
  std::map<std::string, std::pair<size_t, size_t>> nearest;  // by GPU: how near, and how many cards
  for (const PciDevice& gpu : gpus) {
    std::map<size_t, std::set<std::string>> by_depth = {{0, {}}};
    // Whatever state they are in: the other rules speak of those that are on the bus.
    for (const RdmaAdapter& adapter : node->network->adapters) {
      if (!adapter.pci.virtual_function && distance_between(adapter.pci, gpu) <= PciDistance::pxb)
        by_depth[shared_depth(adapter.pci, gpu)].insert(adapter.card());
    }
    nearest[gpu.address] = {by_depth.rbegin()->first, by_depth.rbegin()->second.size()};
  }
  for (const auto& [gpu, own] : nearest) {
    const auto better = static_cast<size_t>(
        std::ranges::count_if(nearest, [&, mine = own](const auto& other) { return other.second > mine; }));
    if (4 * better >= 3 * gpus.size())
      raise_missing("", out).seen("GPU " + gpu,
                                  fmt::format("lacks an adapter beside it that {} other GPUs have", better));
  }
  // Where the switches are hidden, only the count tells.
  const auto is_like_them = [&](const RdmaAdapter& one) {
    return one.pci.device_id == cards.front()->pci.device_id && one.id().ends_with(".0");
  };
  if ((cards.size() + 1) % gpus.size() == 0 && !is_beside_a_gpu(node, *cards.front()) &&
      std::cmp_equal(std::ranges::count_if(node->network->adapters, is_like_them), cards.size())) {
    raise_missing("", out)
        .as(Severity::warning)
        .seen(std::string(kRdmaClass),
              fmt::format("{} compute adapters for {} GPUs", cards.size(), gpus.size()));
  }
}

void firmware_faults(const Node& node, Findings& out) {
  for (const KernelEvent& event : *node->kernel_log) {
    if (event.kind != EventKind::adapter_failed) continue;
    const KernelEvent* restart = last_adapter_event(node, EventKind::adapter_started, event.gpu);
    if (restart != nullptr && restart->line > event.line) continue;
    const auto port = std::ranges::find(node.ports(), event.gpu, &PlacedPort::address);
    const auto was_missed = [&](const Finding& one) {
      return one.severity == Severity::error && has(one.subjects, event.gpu);
    };
    const bool computes = port != node.ports().end() ? port->is_compute() : out.any(was_missed);
    Draft& draft =
        out.raise("rdma-nic-firmware-fault", event.gpu, "an RDMA adapter's firmware has stopped answering")
            .as(computes ? Severity::error : Severity::warning)
            .seen(node.source_of(event), event.text);
    if (port != node.ports().end()) draft.seen(label_of(*port), whereabouts_of(*port));
    if (event.unverified) draft.unverified();
  }
}

void adapter_pcie(const Node& node, const RdmaAdapter& adapter, const AdapterList& cards, Findings& out) {
  const auto raise = [&](const char* id, const char* summary, const std::string& observed) {
    out.raise(id, adapter.id(), summary)
        .as(Impact::network)
        .as(Layer::network)
        .seen(fmt::format("{} ({})", adapter.name, adapter.id()), observed);
  };
  const PciDevice& device = adapter.pci;
  unsigned best_width = 0;
  unsigned best_speed = 0;
  for (const RdmaAdapter* other : cards) {
    if (other->board != adapter.board || other->pci.device_id != device.device_id) continue;
    best_width = std::max(best_width, other->pci.link_width.value_or(0));
    best_speed = std::max(best_speed, other->pcie_gigatransfers);
  }
  const unsigned possible =
      std::min(device.port_max_width.value_or(best_width), device.max_link_width.value_or(0));
  if (device.link_width.value_or(possible) < possible) {
    raise("pcie-link-degraded", "an RDMA adapter's PCIe link is narrower than it can be",
          fmt::format("x{}, where x{} is possible", device.link_width.value_or(0), possible));
  }
  // Unlike a GPU's, an adapter's link keeps its speed when idle.
  if (adapter.pcie_gigatransfers > 0 && adapter.pcie_gigatransfers < best_speed) {
    raise("pcie-link-degraded", "an RDMA adapter's PCIe link runs below its speed",
          fmt::format("{} GT/s, where its siblings have {}", adapter.pcie_gigatransfers, best_speed));
  }
  // SR-IOV needs ACS.
  const bool has_functions =
      std::ranges::count(node->network->adapters, adapter.id(), &RdmaAdapter::parent) > 0;
  if (!device.redirecting_bridges.empty() && is_beside_a_gpu(node, adapter) && !has_functions) {
    raise("p2p-blocked-by-acs-iommu",
          "traffic between GPUs and RDMA adapters is sent through the CPU, which slows or stalls it",
          "ACS redirect is on at " + join(device.redirecting_bridges));
  }
}

}  // namespace

void check_adapters(const Node& node, Findings& out) {
  const AdapterList cards = compute_cards(node);
  // A container can be shown some adapters only.
  if (!node.inside() && !node.kind().nested && node->network.known()) {
    Findings unsettled;
    Findings& missing = node.has_just_booted() ? unsettled : out;
    functions_without_device(node, cards, missing);
    adapters_that_left(node, missing);
    gpus_without_adapter(node, cards, missing);
    if (unsettled.any([](const Finding&) { return true; }))
      out.unchecked("network",
                    "an adapter is not there, and so soon after the boot its driver may still be loading");
  }
  firmware_faults(node, out);
  // A virtual machine sees the link that its hypervisor makes up, and needs ACS.
  if (node->system->virtual_machine) return;
  for (const RdmaAdapter* adapter : cards) {
    if (!adapter->pci.virtual_function) adapter_pcie(node, *adapter, cards, out);
  }
}

}  // namespace gpunode
