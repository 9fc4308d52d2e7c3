#pragma once

#include <optional>
#include <string>
#include <vector>

#include "snapshot/snapshot.h"

namespace gpunode {

// Its PCI address, if that is known.
std::string subject_of(const Gpu& gpu);

// One physical GPU, as NVML, /proc/driver/nvidia and the PCI bus know it. It points into its Snapshot.
struct GpuRecord {
  // Each is null where that source does not list the GPU.
  const Gpu* nvml = nullptr;
  const ProcGpu* proc = nullptr;
  const PciDevice* pci = nullptr;

  // Taken from whichever source has them, since NVML reports nothing about a lost GPU.
  std::string address, uuid, name;
  std::optional<unsigned> minor_number;

  // How findings name it: by its address, or as "GPU 3" if that is not known.
  [[nodiscard]] std::string subject() const { return nvml != nullptr ? subject_of(*nvml) : address; }
  [[nodiscard]] bool answered() const { return nvml != nullptr && !nvml->fault; }
  // True if the GPU is excluded from the driver or reserved for virtual machines, so NVML should not list it.
  [[nodiscard]] bool is_set_aside() const;
};

// NVML's GPUs in its order, and then the others on the bus.
std::vector<GpuRecord> gpu_records(const Snapshot& snapshot);

// The records that `gpunode gpus` lists. In a container, it leaves out the GPUs that only the bus shows.
std::vector<GpuRecord> own_gpu_records(const Snapshot& snapshot);
bool is_passed_through(const PciDevice& device);

}  // namespace gpunode
