#include "mig/unit_holders.h"

#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "checks/choice.h"
#include "checks/node_info.h"
#include "diagnose/usage.h"
#include "kube/pod_resources.h"
#include "remedy/gpu_users.h"
#include "runtimes/prepared_claims.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeForPodResources{5}, kTimeForSlurmJobs{20};

void add_gpu_holders(const Snapshot& snapshot, const GpuUse& use, UnitHolders& holders) {
  const Gpu& gpu = *use.gpu;
  const auto add = [&](const MigInstance* instance, std::string name) {
    add_once(holders.by_uuid[instance != nullptr ? instance->uuid : gpu.uuid], std::move(name));
  };
  const auto add_unit = [&](const MigInstance* instance) {
    if (gpu.processes.is_unreadable()) add(instance, "processes that could not be listed");
    for (const Owner* pod : pods_holding(snapshot, gpu, instance)) add(instance, "pod " + pod->label());
  };
  for (const ProcessUse& process : use.processes) {
    if (process.user != nullptr && lets_go_when_asked(*process.user)) continue;
    add(find_instance(gpu, process.listed),
        process.user != nullptr ? describe(*process.user) : fmt::format("pid {}", process.listed.pid));
  }
  if (gpu.mig_enabled != true) add_unit(nullptr);
  for (const MigInstance& instance : *gpu.mig_instances) add_unit(&instance);
  // Before Hopper, a change of mode resets the GPU, which a monitor's open device prevents too.
  if (Version(gpu.compute_capability) >= Version("9")) return;
  for (const GpuUser& user : snapshot.holders->processes) {
    if (has(user.devices, device_file_of(gpu.minor_number)) && !lets_go_when_asked(user))
      add(nullptr, describe(user));
  }
}

void add_job_holder(const std::vector<Gpu>& gpus, const RunningJob& job, UnitHolders& holders) {
  // With MIG, Slurm's indexes count instances too, so only a UUID says which device is meant.
  const bool has_mig = std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.mig_enabled == true; });
  Strings all;
  Strings held;
  for (const Gpu& gpu : gpus) {
    all.push_back(gpu.uuid);
    for (const MigInstance& instance : *gpu.mig_instances) all.push_back(instance.uuid);
    const auto is_this = [&](const std::string& name) { return means_gpu(name, gpu); };
    if (!has_mig && job.gpus && std::ranges::any_of(*job.gpus, is_this)) held.push_back(gpu.uuid);
  }
  std::ranges::copy_if(job.uuids, std::back_inserter(held),
                       [&](const std::string& uuid) { return has(all, uuid); });
  const bool is_known = !held.empty() || (job.gpus && job.gpus->empty());
  for (const std::string& uuid : is_known ? held : all) {
    add_once(holders.by_uuid[uuid],
             fmt::format("Slurm job {}{}", job.id, is_known ? "" : " (whose devices cannot be seen)"));
  }
}

// A job may change the layout itself.
void add_job_holders(const Snapshot& snapshot, const std::string& root, UnitHolders& holders) {
  // Naming a test spares the search for NCCL.
  const CheckNodeInfo node =
      read_check_node_info({.root = root, .tests = {"cuda"}}, Clock::now() + kTimeForSlurmJobs);
  if (node.jobs.is_unreadable()) holders.doubt = node.jobs.reason();
  for (const RunningJob& job : *node.jobs) {
    if (!job.runs_gpunode) add_job_holder(snapshot.driver.gpus, job, holders);
  }
}

void add_claim_holders(const Host& host, UnitHolders& holders) {
  const Result<PreparedClaims> claims = read_prepared_claims(host);
  if (!claims) holders.doubt = claims.error().message;
  for (const PreparedClaim& claim : claims.value_or(PreparedClaims())) {
    for (const ClaimedDevice& device : claim.devices) {
      if (!device.has_admin_access) add_once(holders.by_uuid[device.uuid], "claim " + claim.label());
    }
  }
}

void add_pod_holders(const Host& host, const std::string& socket, UnitHolders& holders) {
  const auto pods = list_pod_resources(host, socket, Clock::now() + kTimeForPodResources);
  if (!pods) holders.doubt = "the kubelet does not answer: " + pods.error().message;
  for (const PodDevices& pod : pods.value_or(std::vector<PodDevices>())) {
    for (const std::string& id : pod.ids) {
      add_once(holders.by_uuid[std::string(cut(id, "::").first)],
               fmt::format("pod {}/{}", pod.pod_namespace, pod.pod_name));
    }
  }
}

}  // namespace

UnitHolders find_unit_holders(const Host& host, const HolderQuestion& question) {
  const Snapshot snapshot =
      collect({.root = question.root, .driver_root = question.driver_root, .scope = Scope::holders});
  UnitHolders holders;
  if (!snapshot.driver.answered()) holders.doubt = "the driver does not answer";
  for (const Gap& lost : snapshot.lost_workers) holders.doubt = lost.reason;
  for (const GpuUse& use : find_usage(snapshot)) add_gpu_holders(snapshot, use, holders);
  add_job_holders(snapshot, question.root, holders);
  add_claim_holders(host, holders);
  if (question.pod_resources_socket) add_pod_holders(host, *question.pod_resources_socket, holders);
  return holders;
}

}  // namespace gpunode
