#include "metrics/workloads.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/usage.h"
#include "runtimes/claims.h"
#include "runtimes/prepared_claims.h"

namespace gpunode {
namespace {

PodName name_of(const Owner& owner) { return {owner.pod_namespace, owner.pod_name, owner.container_name}; }

bool names_device(std::string_view id, const Device& device) {
  if (!names_gpu(id, *device.gpu)) return false;
  const std::optional<uint64_t> instance = instance_named(id, *device.gpu);
  return !instance || instance == device.instance;
}

void add_share(PodShare share, std::vector<PodShare>& shares) {
  if (std::ranges::count(shares, share.name, &PodShare::name) == 0) shares.push_back(std::move(share));
}

void add_if_named(const PodName& name, const Strings& ids, const Device& device,
                  std::vector<PodShare>& shares) {
  for (const std::string& id : ids) {
    if (names_device(id, device))
      add_share({.name = name, .replica = std::string(cut(id, contains(id, "::") ? "::" : "/vgpu").second)},
                shares);
  }
}

// The kubelet's socket names a claim's device as its ResourceSlice does. Its checkpoint says which that is.
Strings ids_of_claimed(const PodDevices& devices, const WorkloadInfo& workloads) {
  for (const Allocation& allocation : workloads.checkpoint->allocations) {
    if (allocation.claim == devices.claim && has(devices.ids, allocation.claim_device))
      return allocation.devices;
  }
  // The name of a MIG instance does not say which it is.
  const std::string& name = devices.ids.front();
  return contains(name, "-mig-") ? Strings() : Strings{gpu_of_dra_device(name)};
}

void add_from_checkpoint(const Device& device, const WorkloadInfo& workloads, std::vector<PodShare>& shares) {
  for (const Allocation& allocation : workloads.checkpoint->allocations) {
    for (const Owner& live : workloads.live_pods) {
      if (live.pod_uid == allocation.pod_uid && live.container_name == allocation.container)
        add_if_named(name_of(live), allocation.devices, device, shares);
    }
  }
}

template <class Visit>
void for_each_process(const Device& device, const WorkloadInfo& workloads, const Visit& visit) {
  static const GpuUser unknown;
  for (const GpuProcess& process : *device.gpu->processes) {
    if (device.instance && process.gpu_instance != device.instance) continue;
    const auto user = std::ranges::find(workloads.users, std::optional(process.pid), &GpuUser::listed_as);
    visit(process, user != workloads.users.end() ? *user : unknown);
  }
}

std::string uid_of(const PodName& name, const WorkloadInfo& workloads) {
  const auto live = std::ranges::find(workloads.live_pods, name, name_of);
  return live != workloads.live_pods.end() ? live->pod_uid : "";
}

}  // namespace

std::vector<PodShare> pods_of(const Device& device, const WorkloadInfo& workloads,
                              const KubernetesSettings& settings) {
  std::vector<PodShare> shares;
  if (!settings.enabled) return shares;
  for (const PodDevices& devices : *workloads.pod_resources) {
    const PodName name{devices.pod_namespace, devices.pod_name, devices.container};
    if (devices.resource == kDraDriver && !devices.claim.empty()) {
      add_if_named(name, ids_of_claimed(devices, workloads), device, shares);
    } else if (devices.resource.starts_with("nvidia.com/") ||
               has(settings.resource_names, devices.resource)) {
      add_if_named(name, devices.ids, device, shares);
    }
  }
  if (!workloads.pod_resources.known()) add_from_checkpoint(device, workloads, shares);
  for (PodShare& share : shares) share.uid = uid_of(share.name, workloads);
  if (settings.by_process && shares.empty()) {
    for_each_process(device, workloads, [&](const GpuProcess&, const GpuUser& user) {
      if (user.owner.is_pod() && user.is_granted)
        add_share({.name = name_of(user.owner), .uid = user.owner.pod_uid}, shares);
    });
  }
  std::ranges::sort(shares, {}, &PodShare::name);
  return shares;
}

Strings jobs_of(const Device& device, const WorkloadInfo& workloads) {
  const std::string file = device.instance ? fmt::format("{}.{}", device.gpu->index, *device.instance)
                                           : std::to_string(device.gpu->index);
  if (workloads.jobs->contains(file)) return workloads.jobs->at(file);
  Strings jobs;
  for_each_process(device, workloads, [&](const GpuProcess&, const GpuUser& user) {
    if (!user.owner.slurm_job.empty()) add_once(jobs, user.owner.slurm_job);
  });
  return jobs;
}

std::vector<WorkloadUse> uses_of(const Device& device, const WorkloadInfo& workloads) {
  std::vector<WorkloadUse> uses;
  for_each_process(device, workloads, [&](const GpuProcess& process, const GpuUser& user) {
    const WorkloadUse fresh{.name = name_of(user.owner), .job = user.owner.slurm_job};
    auto use = std::ranges::find_if(
        uses, [&](const WorkloadUse& known) { return known.name == fresh.name && known.job == fresh.job; });
    if (use == uses.end()) use = uses.insert(use, fresh);
    if (process.memory_bytes) use->memory_bytes = use->memory_bytes.value_or(0) + *process.memory_bytes;
    if (process.utilization)
      use->utilization = std::min(100U, use->utilization.value_or(0) + *process.utilization);
  });
  return uses;
}

}  // namespace gpunode
