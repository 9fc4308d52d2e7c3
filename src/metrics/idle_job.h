#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "diagnose/usage.h"
#include "metrics/idle.h"
#include "metrics/settings.h"
#include "metrics/workload_job.h"

// The worker that adds Slurm's jobs to the devices, and keeps the node's record of idle time.
namespace gpunode {

constexpr std::string_view kIdleJob = "idle";

// Each GPU that answered, or its MIG instances, with the pods that have it.
AllottedDevices list_allotted_devices(const std::vector<GpuUse>& usage, const WorkloadInfo& workloads,
                                      const KubernetesSettings& settings);

struct IdleRequest {
  AllottedDevices devices;
  // A daemon sets it, and so writes the record: for how many seconds a spell lasts without another reading.
  std::optional<int64_t> longest_gap;
  std::optional<IdleRecord> unsaved;  // from the previous reply
  GPUNODE_FIELDS(devices, longest_gap, unsaved)

  [[nodiscard]] bool has_unused_device() const;
};

struct IdleReply {
  AllottedDevices idle;
  std::string slurm_error;            // why Slurm's jobs could not be listed
  std::optional<IdleRecord> unsaved;  // the record, if it could not be written on the node
  GPUNODE_FIELDS(idle, slurm_error, unsaved)
};

void serve_idle_job(const Host& host, const IdleRequest& request);

}  // namespace gpunode
