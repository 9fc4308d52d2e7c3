#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fact.h"
#include "base/worker.h"
#include "checks/check.h"
#include "host/host.h"

// What `check` reads from the node's files, beyond what `ps` does.
namespace gpunode {

constexpr std::string_view kCheckNodeInfoJob = "check-files";

struct CheckNodeInfoRequest {
  std::string root;
  bool nccl = false;
  GPUNODE_FIELDS(root, nccl)
};

struct GpuSlot {
  std::string address;
  std::optional<unsigned> width, numa_node;
  GPUNODE_FIELDS(address, width, numa_node)
};

struct RunningJob {
  std::string id;
  bool runs_gpunode = false;
  // PCI addresses or device files. std::nullopt if it is unknown whether and which GPUs the job has.
  std::optional<Strings> gpus;
  // These two come from its processes' environments, which its user controls.
  std::string account;
  Strings uuids;  // of GPUs or MIG instances, where CUDA_VISIBLE_DEVICES has them
  GPUNODE_FIELDS(id, runs_gpunode, gpus, account, uuids)
};

struct CheckNodeInfo {
  std::vector<GpuSlot> slots;  // of all the node's GPUs that have the driver, in the order of the bus
  Fact<std::vector<RunningJob>> jobs;
  std::string own_pod_uid;
  Fact<std::string> nccl;             // its path
  bool driver_excludes_gpus = false;  // on purpose, by NVreg_ExcludedGpus
  GPUNODE_FIELDS(slots, driver_excludes_gpus, jobs, own_pod_uid, nccl)
};

CheckNodeInfo read_check_node_info(const CheckRequest& request, Clock::time_point deadline);
void serve_check_node_info(const Host& host, const CheckNodeInfoRequest& request);

std::vector<GpuSlot> read_gpu_slots(const Host& host);
// Reads the jobs' processes and cgroups, since Slurm's own commands must not be called from its hooks.
[[nodiscard]] Result<std::vector<RunningJob>> find_running_jobs(const Host& host,
                                                                const std::vector<GpuSlot>& slots);

}  // namespace gpunode
