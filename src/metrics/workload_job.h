#pragma once

#include <map>
#include <string>
#include <vector>

#include "kube/pod_resources.h"
#include "metrics/xid_log.h"
#include "snapshot/snapshot.h"

// Reads what the series need apart from the driver: the kernel log, and which pods and jobs have the GPUs.
namespace gpunode {

constexpr std::string_view kWorkloadJob = "workloads";

struct WorkloadRequest {
  std::string root, driver_version;
  int64_t first_record = 0;
  std::vector<int> pids;
  bool pods = false, pod_uids = false;
  std::string kubelet_socket, job_directory;
  int64_t kubelet_ms = 0;
  GPUNODE_FIELDS(root, driver_version, first_record, pids, pods, pod_uids, kubelet_socket, job_directory,
                 kubelet_ms)
};

using JobFiles = std::map<std::string, Strings>;  // job ids by "GPU" or "GPU.INSTANCE"

// The worker sends one section at a time. A section that has not arrived by the deadline is unreadable.
struct WorkloadInfo {
  Fact<XidLog> xid_log;
  Fact<JobFiles> jobs;
  Fact<std::vector<PodDevices>> pod_resources;
  // As in a Snapshot. The last two are the fallback when the kubelet does not answer.
  std::vector<GpuUser> users;
  Fact<Checkpoint> checkpoint;
  std::vector<Owner> live_pods;
  GPUNODE_FIELDS(xid_log, jobs, pod_resources, users, checkpoint, live_pods)
};

void serve_workload_job(const Host& host, const WorkloadRequest& request);

}  // namespace gpunode
