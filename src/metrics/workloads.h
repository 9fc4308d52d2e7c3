#pragma once

#include <optional>
#include <string>
#include <vector>

#include "metrics/reading.h"
#include "metrics/settings.h"
#include "metrics/workload_job.h"

// Finds the pods and jobs that have a GPU.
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
  std::string uid, replica;  // `replica` is set for a GPU that is shared by time-slicing or MPS
};

// What one container or job uses of a device.
struct WorkloadUse {
  PodName name;  // outside Kubernetes, only the container may be set
  std::string job;
  std::optional<uint64_t> memory_bytes;
  std::optional<unsigned> utilization;
};

// The containers that were allocated the device, sorted by name.
std::vector<PodShare> pods_of(const Device& device, const WorkloadInfo& workloads,
                              const KubernetesSettings& settings);
// Job ids from the job directory or, if that has no file for the device, from the cgroups of its processes.
Strings jobs_of(const Device& device, const WorkloadInfo& workloads);
// Processes of no known container or job are summed in one entry with no name.
std::vector<WorkloadUse> uses_of(const Device& device, const WorkloadInfo& workloads);

}  // namespace gpunode
