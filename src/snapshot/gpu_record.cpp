#include "snapshot/gpu_record.h"
#include "base/format.h"

#include <algorithm>

namespace gpunode {
namespace {

template <class Source>
const Source* at_address(const std::vector<Source>& all, const std::string& address) {
  const auto found = std::ranges::find(all, address, &Source::address);
  return found != all.end() && !address.empty() ? &*found : nullptr;
}

GpuRecord join_sources(const Snapshot& snapshot, const std::string& address, const Gpu* nvml) {
  GpuRecord record{.nvml = nvml,
                   .proc = at_address(snapshot.driver_proc->gpus, address),
                   .pci = at_address(snapshot.pci->gpus, address),
                   .address = address};
  if (nvml != nullptr) {
    record.uuid = nvml->uuid;
    record.name = nvml->name;
    record.minor_number = nvml->minor_number;
  }
  if (record.proc != nullptr) {
    if (record.uuid.empty()) record.uuid = record.proc->uuid;
    if (record.name.empty()) record.name = record.proc->model;
    if (!record.minor_number) record.minor_number = record.proc->minor_number;
  }
  return record;
}

}  // namespace

std::string subject_of(const Gpu& gpu) {
  return gpu.address.empty() ? fmt::format("GPU {}", gpu.index) : gpu.address;
}

bool is_passed_through(const PciDevice& device) {
  return contains(device.driver, "vfio") || device.driver == "pci-stub";
}

bool GpuRecord::is_set_aside() const {
  if (answered()) return false;
  return (proc != nullptr && proc->excluded) ||
         (nvml == nullptr && pci != nullptr && (is_passed_through(*pci) || pci->virtual_function));
}

std::vector<GpuRecord> gpu_records(const Snapshot& snapshot) {
  std::vector<GpuRecord> records;
  records.reserve(snapshot.driver.gpus.size());
  for (const Gpu& gpu : snapshot.driver.gpus) records.push_back(join_sources(snapshot, gpu.address, &gpu));
  for (const PciDevice& device : snapshot.pci->gpus) {
    if (at_address(snapshot.driver.gpus, device.address) == nullptr)
      records.push_back(join_sources(snapshot, device.address, nullptr));
  }
  return records;
}

std::vector<GpuRecord> own_gpu_records(const Snapshot& snapshot) {
  std::vector<GpuRecord> records = gpu_records(snapshot);
  if (snapshot.system->container_root && snapshot.driver.answered())
    records.resize(snapshot.driver.gpus.size());
  return records;
}

}  // namespace gpunode
