#include "agent/scan/gpus.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/node.h"
#include "driver/driver_job.h"
#include "driver/mig_job.h"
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
                     .nvlink_peers = gpu.links.nvlink_peers,
                     .brand = gpu.brand,
                     .addressing_mode = gpu.addressing_mode};
  for (const MigInstance& instance : *gpu.mig_instances) {
    scanned.instances.push_back({.uuid = instance.uuid,
                                 .index = fmt::format("{}:{}", gpu.index, instance.index),
                                 .profile = profile_of(instance),
                                 .shares = instance.shares});
    if (instance.profile_id && instance.start && instance.size)
      scanned.instances.back().place = {
          .profile_id = *instance.profile_id, .start = *instance.start, .size = *instance.size};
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
    scanned.minor_number = gpu.minor_number;
    if (gpu.pci == nullptr) continue;
    scanned.numa_node = gpu.pci->numa_node;
    scanned.pci_class = gpu.pci->pci_class;
    scanned.pci_route = gpu.pci->route;
  }
  return gpus;
}

Result<void> read_mig_profiles(const Snapshot& snapshot, const std::string& root,
                               std::vector<ScannedGpu>& gpus) {
  MigAccess access{.root = root, .session = session_for(*snapshot.driver_files)};
  for (const ScannedGpu& gpu : gpus) {
    if (gpu.answered && gpu.mig_enabled == true)
      access.session.only.push_back(static_cast<unsigned>(to_unsigned(gpu.whole.index).value_or(0)));
  }
  if (access.session.only.empty()) return {};
  const Result<MigGpus> read = read_mig_gpus(access);
  if (!read) return fail(read.error());
  Result<void> outcome;
  for (const MigGpu& found : *read) {
    const auto gpu = std::ranges::find(gpus, found.address, &ScannedGpu::address);
    if (gpu == gpus.end() || gpu->mig_enabled != true) continue;
    gpu->mig_profiles = found.profiles;
    if (!found.error.empty()) outcome = fail(found.error);
  }
  return outcome;
}

}  // namespace gpunode
