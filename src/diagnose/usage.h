#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "diagnose/report.h"
#include "snapshot/gpu_record.h"
#include "snapshot/snapshot.h"

// Who uses each GPU. The pointers point into the snapshot.
namespace gpunode {

// A GPU without a process still shows a few mebibytes, and each context costs a few that no process is
// charged for.
constexpr uint64_t kDriverOverhead = 64 * kMebibyte;

struct ProcessUse {
  GpuProcess listed;              // NVML's entry; empty for a process that was found by its open device
  const GpuUser* user = nullptr;  // null if the process has gone, or is hidden
  bool from_open_device = false;
  bool without_allocation = false;
};

struct GpuUse {
  const Gpu* gpu = nullptr;
  std::vector<ProcessUse> processes;
  // Memory in use that no listed process accounts for. What the driver reserves for itself is not counted.
  std::optional<uint64_t> unattributed_bytes;
  std::vector<const Owner*> allocated_to;
  bool idle = false;  // allocated to a running pod, and certainly unused
};

std::vector<GpuUse> find_usage(const Snapshot& snapshot);

// The pods that hold a GPU, through a device plugin or a claim; with `instance`, only those that hold that
// MIG instance. The snapshot must be one that lists processes.
std::vector<const Owner*> pods_holding(const Snapshot& snapshot, const Gpu& gpu,
                                       const MigInstance* instance = nullptr);

// A process that still uses a GPU after its Slurm job or its pod has ended.
struct Orphan {
  const Gpu* gpu = nullptr;
  const GpuUser* user = nullptr;  // never null; `owner.slurm_job` or `owner.pod_uid` says whose it was
  std::optional<uint64_t> memory_bytes;
};
// One entry for each process and GPU. The job comes from the process's environment, which its user controls.
std::vector<Orphan> find_orphans(const std::vector<GpuUse>& usage);

// The findings that `ps` shows.
std::vector<Finding> judge_usage(const Snapshot& snapshot, const std::vector<GpuUse>& usage);

const MigInstance* find_instance(const Gpu& gpu, const GpuProcess& process);
// Whether a device plugin's or a container's device id means this GPU, or one of its MIG instances.
bool names_gpu(std::string_view id, const Gpu& gpu);
// The same, even if NVML has lost the GPU.
bool names_gpu(std::string_view id, const GpuRecord& record);
// Whether it means this MIG instance, or all of its GPU.
bool names_instance(std::string_view id, const Gpu& gpu, const MigInstance& instance);
// The GPU instance that an id of this GPU means; nothing for the whole GPU.
std::optional<uint64_t> instance_named(std::string_view id, const Gpu& gpu);

}  // namespace gpunode
