#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "base/text.h"

// What the driver says about itself and its GPUs. An empty optional is "not supported here".
namespace gpunode {

// `unfinished` means that time ran out or the worker was lost, with no proof of a fault.
enum class FaultKind : uint8_t { error, hung, crashed, unfinished, left_out };
constexpr auto names_of(FaultKind /*kind*/) {
  return std::to_array<std::string_view>({"error", "hung", "crashed", "unfinished", "left-out"});
}

struct DriverFault {
  FaultKind kind = FaultKind::error;
  std::string call;
  unsigned code = 0;  // the call's return value, for FaultKind::error
  std::string detail;
  int64_t silent_seconds = 0;
  bool unkillable = false;  // the caller has stayed in the kernel long after SIGKILL
  GPUNODE_FIELDS(kind, call, code, detail, silent_seconds, unkillable)

  [[nodiscard]] bool is_error(unsigned wanted) const { return kind == FaultKind::error && code == wanted; }
  // The call had not returned when gpunode stopped waiting.
  [[nodiscard]] bool is_silence() const { return kind == FaultKind::hung || kind == FaultKind::unfinished; }
};

// "nvmlInit_v2 returned 18 (NVML_ERROR_LIB_RM_VERSION_MISMATCH)"
std::string describe(const DriverFault& fault);

// A query that gave an error other than "not supported".
struct FailedCall {
  std::string call;
  unsigned code = 0;
  bool operator==(const FailedCall&) const = default;

  // "nvmlDeviceGetFanSpeed returned 999"
  [[nodiscard]] std::string to_text() const;
  static std::optional<FailedCall> from_text(std::string_view text);
};
// The first three, and how many more there are.
std::string describe(const std::vector<FailedCall>& calls);

struct GpuProcess {
  int pid = 0;
  Strings kinds;  // "compute", "graphics", "mps"
  std::optional<uint64_t> memory_bytes;
  std::optional<unsigned> gpu_instance, compute_instance, utilization;
  GPUNODE_FIELDS(pid, kinds, memory_bytes, gpu_instance, compute_instance, utilization)
};

struct MigInstance {
  unsigned index = 0;
  std::string uuid, name;
  std::optional<unsigned> gpu_instance, compute_instance;
  std::optional<uint64_t> used_bytes;
  std::map<std::string, uint64_t> shares;  // its share of the GPU, keyed as in node labels: "engines.copy"
  std::string variant;                     // the suffix of its GPU instance's profile: "+me", "+gfx"
  std::optional<unsigned> profile_id, start, size;  // of its GPU instance; the place is in memory slices
  GPUNODE_FIELDS(index, uuid, name, gpu_instance, compute_instance, used_bytes, shares, variant, profile_id,
                 start, size)

  // "1g.10gb", or "1c.3g.40gb" for a part of a GPU instance; "" if it is not known.
  [[nodiscard]] std::string profile() const;
};

struct GpuMemoryHealth {
  std::optional<uint64_t> corrected, uncorrected;  // since the driver loaded
  std::optional<bool> remap_pending, remap_failed, retirement_pending, sram_threshold_exceeded;
  std::optional<bool> unrepairable, repair_pending;  // the pending repair is of a memory channel or a TPC
  GPUNODE_FIELDS(corrected, uncorrected, remap_pending, remap_failed, retirement_pending,
                 sram_threshold_exceeded, unrepairable, repair_pending)
};

struct GpuLinks {
  std::optional<unsigned> pcie_width, pcie_max_width, pcie_generation, pcie_max_generation;
  std::vector<unsigned> nvlinks_up, nvlinks_down;
  Strings nvlink_peers;  // the PCI address at the far end of each link that is up, if NVML reports it
  std::optional<unsigned> fabric_state, fabric_status;
  std::optional<unsigned> fabric_health;  // NVML's summary
  std::optional<unsigned> fabric_health_mask;
  std::string clique;  // "<cluster UUID>.<clique id>", in a fabric that spans nodes
  GPUNODE_FIELDS(pcie_width, pcie_max_width, pcie_generation, pcie_max_generation, nvlinks_up, nvlinks_down,
                 nvlink_peers, fabric_state, fabric_status, fabric_health, fabric_health_mask, clique)

  // The GPU belongs to an NVSwitch fabric, and has not registered with it.
  [[nodiscard]] bool has_unready_fabric() const;
};

struct Gpu {
  unsigned index = 0;
  std::string address, uuid, name, serial;
  std::optional<unsigned> minor_number, brand;
  std::string compute_capability;
  std::optional<uint64_t> total_bytes, used_bytes;
  bool used_includes_reserved = false;  // drivers before 510 do not report reserved memory separately
  bool shares_system_memory = false;    // it is part of the processor, and has no real PCIe link
  std::optional<unsigned> utilization, celsius, slowdown_celsius, milliwatts, limit_milliwatts;
  std::optional<uint64_t> clock_reasons;
  std::optional<unsigned> compute_mode, virtualization, addressing_mode, recovery_action;
  std::optional<bool> persistence, licensed, mig_enabled;
  Fact<std::vector<MigInstance>> mig_instances;
  GpuMemoryHealth memory;
  GpuLinks links;
  Fact<std::vector<GpuProcess>> processes;
  std::vector<FailedCall> failed_calls;
  std::optional<DriverFault> fault;
  GPUNODE_FIELDS(index, address, uuid, name, serial, minor_number, brand, compute_capability, total_bytes,
                 used_bytes, used_includes_reserved, shares_system_memory, utilization, celsius,
                 slowdown_celsius, milliwatts, limit_milliwatts, clock_reasons, compute_mode, virtualization,
                 addressing_mode, recovery_action, persistence, licensed, mig_enabled, mig_instances, memory,
                 links, processes, failed_calls, fault)

  // Counts the queries that failed because of the GPU itself, and not for lack of a permission or a fabric.
  [[nodiscard]] size_t count_unexplained_failures() const;
};

// What an operator sets, and a reset undoes.
struct GpuSettings {
  std::optional<unsigned> persistence, compute_mode, limit_milliwatts;
  GPUNODE_FIELDS(persistence, compute_mode, limit_milliwatts)
};

// "/dev/nvidia0"; "" if its number is not known.
std::string device_file_of(std::optional<unsigned> minor_number);

struct DriverState {
  static constexpr unsigned kCudaNotReady = 802;  // from cuInit, while the fabric is not up

  std::string not_asked = "not collected";  // why NVML was not called or could not be loaded; "" if it was
  std::optional<DriverFault> fault;         // a fault of NVML as a whole, not of one GPU
  std::string control_denied;               // after such a fault: why /dev/nvidiactl would not open
  std::string version;
  std::optional<int64_t> cuda_version;  // 12040
  std::optional<unsigned> count;
  std::vector<Gpu> gpus;
  Fact<unsigned> cuda_status;  // what cuInit returned
  std::optional<DriverFault> cuda_fault;
  GPUNODE_FIELDS(not_asked, fault, control_denied, version, cuda_version, count, gpus, cuda_status,
                 cuda_fault)

  [[nodiscard]] bool answered() const { return count.has_value() && !fault; }
  [[nodiscard]] bool cuda_starts() const { return cuda_status.value() == 0U; }
  // cuInit says that the fabric is not ready, or is still waiting for one that NVML shows as not ready.
  [[nodiscard]] bool cuda_waits_for_fabric() const;
  // The faults of NVML as a whole, of CUDA and of each GPU.
  [[nodiscard]] std::vector<DriverFault> faults() const;
};

}  // namespace gpunode
