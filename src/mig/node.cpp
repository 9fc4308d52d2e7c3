#include "mig/node.h"

#include <algorithm>

#include "base/format.h"
#include "driver/driver_job.h"
#include "snapshot/collect.h"
#include "snapshot/gpu_record.h"

namespace gpunode {
namespace {

// `prefix` is "" or "subsystem_".
std::string read_pci_ids(const Host& host, const std::string& address, std::string_view prefix) {
  const auto id = [&](std::string_view name) {
    return to_unsigned(host.value(fmt::format("/sys/bus/pci/devices/{}/{}{}", address, prefix, name)), 16)
        .value_or(0);
  };
  return fmt::format("0x{:04X}{:04X}", id("device"), id("vendor"));
}

MigGpu mig_gpu_of(const GpuRecord& record, const MigGpus& listed) {
  const auto found = std::ranges::find(listed, record.address, &MigGpu::address);
  if (found != listed.end()) return *found;
  MigGpu gpu{.address = record.subject(), .uuid = record.uuid};
  if (record.nvml != nullptr && record.nvml->fault) {
    gpu.error = describe(*record.nvml->fault);
  } else if (!record.is_set_aside()) {
    gpu.error = "NVML does not list it";
  }
  return gpu;
}

// An Ampere GPU names its profiles only in MIG mode. Those of its like let a layout be checked beforehand.
void share_profiles(std::vector<NodeGpu>& gpus) {
  for (NodeGpu& gpu : gpus) {
    for (const NodeGpu& like : gpus) {
      if (gpu.mig.enabled == false && gpu.mig.profiles.empty() && like.device_id == gpu.device_id)
        gpu.mig.profiles = like.mig.profiles;
    }
  }
}

}  // namespace

Result<MigNode> read_mig_node(const Host& host, const std::string& root, const std::string& driver_root) {
  const Snapshot snapshot = collect({.root = root, .driver_root = driver_root, .scope = Scope::gpus});
  const DriverState& driver = snapshot.driver;
  const auto unanswered = [](const std::string& why) {
    return fail(fmt::format("the driver cannot be asked: {}; `gpunode doctor` says why", why), EIO);
  };
  if (!driver.answered()) return unanswered(driver.fault ? describe(*driver.fault) : driver.not_asked);
  MigNode node{.access = {.root = root, .session = session_for(*snapshot.driver_files)}};
  for (const Gpu& gpu : driver.gpus) {
    if (gpu.fault) node.access.session.skip.push_back(gpu.index);
  }
  const Result<MigGpus> listed = read_mig_gpus(node.access);
  if (!listed) return unanswered(listed.error().message);
  std::vector<GpuRecord> records = own_gpu_records(snapshot);
  std::ranges::sort(records, {}, &GpuRecord::address);
  for (const GpuRecord& record : records) {
    node.gpus.push_back({.index = node.gpus.size(),
                         .device_id = read_pci_ids(host, record.address, ""),
                         .subsystem_id = read_pci_ids(host, record.address, "subsystem_"),
                         .mig = mig_gpu_of(record, *listed)});
  }
  share_profiles(node.gpus);
  return node;
}

}  // namespace gpunode
