#include <algorithm>
#include <array>

#include "base/format.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

// The highest value of `measure` among the GPUs of the same model.
template <class Measure>
size_t best_of_siblings(const Node& node, const Gpu& gpu, const Measure& measure) {
  size_t best = 0;
  for (const Gpu& other : node->driver.gpus) {
    if (other.name == gpu.name) best = std::max<size_t>(best, measure(other));
  }
  return best;
}

bool is_virtual(const Node& node, const Gpu& gpu) {
  return node->system->virtual_machine || gpu.virtualization == nvml::kVirtualizationPassthrough ||
         gpu.virtualization == nvml::kVirtualizationGuest;
}

// A PCIe card's NVLinks are up only if a bridge is fitted.
bool has_wired_nvlinks(const Node& node, const Gpu& gpu) {
  if (!node->pci->nvswitches.empty() || gpu.links.fabric_state.value_or(0) != nvml::kFabricNotSupported)
    return true;
  // A virtual machine can be a slice of a board, with the links to the rest cut.
  return !is_virtual(node, gpu) && (contains(gpu.name, "SXM") || contains(gpu.name, "HBM3"));
}

void nvlink_down(const Node& node, const Gpu& gpu, Findings& out) {
  const GpuLinks& links = gpu.links;
  if (gpu.fault || gpu.mig_enabled == true || node->driver_proc->nvlink_disabled ||
      !has_wired_nvlinks(node, gpu))
    return;
  const size_t best =
      best_of_siblings(node, gpu, [](const Gpu& other) { return other.links.nvlinks_up.size(); });
  // Until Fabric Manager has run, no link of a switched board is trained.
  const bool fabric_is_ready = !links.has_unready_fabric() &&
                               (node->driver.cuda_starts() || links.fabric_state == nvml::kFabricCompleted);
  const bool all_down = links.nvlinks_up.empty() && !links.nvlinks_down.empty() &&
                        !node->pci->nvswitches.empty() && fabric_is_ready;
  if (links.nvlinks_up.size() >= best && !all_down) return;
  Strings down;
  for (const unsigned link : links.nvlinks_down) down.push_back(std::to_string(link));
  std::string observed = count_of(links.nvlinks_up.size(), "link") + " up";
  if (best > 0) observed += fmt::format(", where its siblings have {}", best);
  if (!down.empty()) observed += "; down: " + join(down);
  out.raise("nvlink-down", subject_of(gpu), "a GPU has NVLinks that are down")
      .seen(subject_of(gpu), observed);
}

// Each of these has two bits in NVML's mask: 0 is "not supported", 1 "true" and 2 "false".
constexpr auto kFabricTroubles =
    std::to_array<std::string_view>({"its bandwidth is degraded", "a route is being recovered",
                                     "a route is unhealthy", "it is recovering from an access timeout"});
bool has_trouble(const GpuLinks& links, size_t place) {
  return (links.fabric_health_mask.value_or(0) >> (2 * place) & 3U) == 1;
}

void fabric_health(const Node& node, const Gpu& gpu, Findings& out) {
  const GpuLinks& links = gpu.links;
  // A GPU that has not joined the fabric is Fabric Manager's finding.
  if (links.has_unready_fabric()) return;
  // Drivers before 580 have no summary. The mask's two recoveries pass by themselves.
  const bool has_summary = links.fabric_health.value_or(0) != 0;
  const bool is_unhealthy =
      has_summary ? links.fabric_health == nvml::kFabricUnhealthy : has_trouble(links, 2);
  const bool is_limited = has_summary ? links.fabric_health == nvml::kFabricLimited : has_trouble(links, 0);
  if (!is_unhealthy && !is_limited) return;
  if (node.has_just_booted())
    return out.unchecked(
        "nvlink",
        "a GPU's fabric is not healthy, and so soon after the boot its links may still be training");
  Strings observed;
  if (has_summary)
    observed.push_back(
        fmt::format("its fabric health summary is {}", is_unhealthy ? "Unhealthy" : "Limited Capacity"));
  for (size_t place = 0; place < kFabricTroubles.size(); ++place) {
    if (has_trouble(links, place)) observed.emplace_back(kFabricTroubles.at(place));
  }
  out.raise(
         "nvlink-fabric-degraded", subject_of(gpu),
         is_unhealthy ? "a GPU's NVLink fabric is unhealthy" : "a GPU's NVLink fabric has limited capacity")
      .as(is_unhealthy ? Severity::error : Severity::warning)
      .seen(subject_of(gpu), join(observed, "; "))
      .fill("gpu", gpu.address);
}

void pcie_width(const Node& node, const Gpu& gpu, Findings& out) {
  const PciDevice* device = node.find_device(gpu.address);
  const auto width_of = [&](const Gpu& one) {
    const PciDevice* own = node.find_device(one.address);
    const unsigned by_nvml = one.links.pcie_width.value_or(0);
    const unsigned by_sysfs = own != nullptr ? own->link_width.value_or(by_nvml) : by_nvml;
    return by_nvml == 0 ? by_sysfs : std::min(by_nvml, by_sysfs);
  };
  // Consumer cards narrow their link to save power.
  if (is_geforce(gpu) && gpu.utilization.value_or(0) == 0) return;
  const size_t width = width_of(gpu);
  const bool knows_slot = device != nullptr && device->port_max_width;
  const size_t offered =
      knows_slot ? device->port_max_width.value_or(0) : best_of_siblings(node, gpu, width_of);
  const size_t possible = std::min<size_t>(
      offered, gpu.links.pcie_max_width.value_or(device != nullptr ? device->max_link_width.value_or(0) : 0));
  if (width == 0 || width >= possible) return;
  out.raise("pcie-link-degraded", subject_of(gpu), "a GPU's PCIe link is narrower than it can be")
      .seen(subject_of(gpu),
            fmt::format("x{}, where {} x{}", width,
                        knows_slot ? "the card and its slot allow" : "its siblings have", possible));
}

void pcie_generation(const Node& node, const Gpu& gpu, Findings& out) {
  constexpr unsigned kBusy = 80;  // an idle link drops to the first generation by design
  const unsigned generation = gpu.links.pcie_generation.value_or(0);
  if (gpu.utilization < kBusy || generation == 0 || generation >= gpu.links.pcie_max_generation.value_or(0))
    return;
  const size_t best =
      best_of_siblings(node, gpu, [](const Gpu& other) { return other.links.pcie_generation.value_or(0); });
  if (generation > 1 && generation >= best) return;
  out.raise("pcie-link-degraded", subject_of(gpu), "a busy GPU's PCIe link runs below its speed")
      .seen(subject_of(gpu),
            fmt::format("generation {} of {}, at {}% load", generation,
                        gpu.links.pcie_max_generation.value_or(0), gpu.utilization.value_or(0)));
}

void peer_traffic(const Node& node, const Gpu& gpu, Findings& out) {
  const PciDevice* device = node.find_device(gpu.address);
  if (device == nullptr || node->driver.gpus.size() < 2 || !gpu.links.nvlinks_up.empty() || is_geforce(gpu))
    return;
  // At the root port traffic has reached the CPU anyway; only translating it there does harm.
  const bool translated = device->root_port_redirects && device->iommu != "identity";
  if (device->redirecting_bridges.empty() && !translated) return;
  const std::string where =
      device->redirecting_bridges.empty() ? "its root port" : join(device->redirecting_bridges);
  out.raise("p2p-blocked-by-acs-iommu", gpu.address,
            "traffic between GPUs is sent through the CPU, which can stall collectives")
      .seen(gpu.address, fmt::format("ACS redirect is on at {}{}", where,
                                     device->iommu.empty() ? "" : "; IOMMU mode " + device->iommu));
}

}  // namespace

void check_links(const Node& node, Findings& out) {
  for (const Gpu& gpu : node->driver.gpus) {
    nvlink_down(node, gpu, out);
    fabric_health(node, gpu, out);
    // A virtual machine sees the link that its hypervisor makes up, and a GPU inside the processor has none.
    if (gpu.fault || is_virtual(node, gpu) || gpu.shares_system_memory) continue;
    pcie_width(node, gpu, out);
    pcie_generation(node, gpu, out);
    peer_traffic(node, gpu, out);
  }
}

}  // namespace gpunode
