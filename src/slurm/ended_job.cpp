#include "slurm/ended_job.h"

#include "base/environment.h"
#include "slurm/job_gpus.h"

namespace gpunode {

std::vector<GpuTenant> tenancy_of_ended_job(const SlurmRequest& request, const Snapshot& snapshot) {
  if (request.hook != SlurmHook::epilog) return {};
  // An older Slurm does not say when the job started. A fault soon ends the job that it hits.
  constexpr int64_t kLastMinutes = 300;
  const int64_t since =
      to_integer(own_variable("SLURM_JOB_START_TIME")).value_or(snapshot.system->now - kLastMinutes);
  const JobGpus gpus =
      find_job_gpus(snapshot, request.job_gpus, request.job_visible_devices).value_or(JobGpus());
  std::vector<GpuTenant> tenants;
  for (const std::string& address : gpus.addresses)
    tenants.push_back({.gpu = address, .owner = "job " + request.check.own_slurm_job, .since = since});
  return tenants;
}

}  // namespace gpunode
