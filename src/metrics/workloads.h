#pragma once

#include <optional>
#include <string>
#include <vector>

#include "metrics/reading.h"
#include "metrics/settings.h"
#include "metrics/workload_job.h"

// Whose a GPU is.
namespace gpunode {

struct Device {
  const Gpu* gpu = nullptr;
  std::optional<unsigned> instance;  // a MIG GPU instance; none for the whole GPU
};

struct PodName {
  std::string pod_namespace, pod, container;
  auto operator<=>(const PodName&) const = default;
};

struct PodShare {
  PodName name;
  std::string uid, replica;  // the latter of a GPU that is shared by time-slicing or MPS
};

// What one container or job uses of a device.
struct WorkloadUse {
  PodName name;  // outside Kubernetes, at most its container
  std::string job;
  std::optional<uint64_t> memory_bytes;
  std::optional<unsigned> utilization;
};

// The containers that were allocated the device, in order.
std::vector<PodShare> pods_of(const Device& device, const WorkloadInfo& workloads,
                              const KubernetesSettings& settings);
// From the job directory or, if it says nothing of the device, from the cgroups of its processes.
Strings jobs_of(const Device& device, const WorkloadInfo& workloads);
// One entry, without any name, stands for the processes of no known container or job.
std::vector<WorkloadUse> uses_of(const Device& device, const WorkloadInfo& workloads);

}  // namespace gpunode
