#include "agent/scan/gpus.h"

#include "base/format.h"
#include "diagnose/node.h"
#include "driver/nvml_api.h"
#include "snapshot/gpu_record.h"

namespace gpunode {
namespace {

std::string profile_of(const MigInstance& instance) {
  const std::string profile = instance.profile();
  return profile.empty() || profile.ends_with(instance.variant) ? profile : profile + instance.variant;
}

ScannedGpu scanned_gpu_of(const Gpu& gpu) {
  ScannedGpu scanned{.address = subject_of(gpu),
                     .compute_capability = gpu.compute_capability,
                     .clique = gpu.links.clique,
                     .answered = !gpu.fault && !gpu.uuid.empty(),
                     .is_virtual = gpu.virtualization == nvml::kVirtualizationGuest,
                     .mig_enabled = gpu.mig_enabled,
                     .total_bytes = gpu.total_bytes,
                     .whole = {.index = std::to_string(gpu.index)},
                     .nvlinks = std::ssize(gpu.links.nvlinks_up),
                     .nvlink_peers = gpu.links.nvlink_peers};
  for (const MigInstance& instance : *gpu.mig_instances) {
    scanned.instances.push_back({.uuid = instance.uuid,
                                 .index = fmt::format("{}:{}", gpu.index, instance.index),
                                 .profile = profile_of(instance),
                                 .shares = instance.shares});
  }
  return scanned;
}

}  // namespace

std::vector<ScannedGpu> list_scanned_gpus(const Snapshot& snapshot) {
  std::vector<ScannedGpu> gpus;
  for (const GpuRecord& gpu : gpu_records(snapshot)) {
    if (gpu.is_set_aside()) continue;
    ScannedGpu& scanned = gpus.emplace_back(gpu.nvml != nullptr ? scanned_gpu_of(*gpu.nvml)
                                                                : ScannedGpu{.address = gpu.address});
    scanned.name = gpu.name;
    scanned.whole.uuid = gpu.uuid;
    if (gpu.pci == nullptr) continue;
    scanned.numa_node = gpu.pci->numa_node;
    scanned.pci_class = gpu.pci->pci_class;
    scanned.pci_route = gpu.pci->route;
  }
  return gpus;
}

}  // namespace gpunode
