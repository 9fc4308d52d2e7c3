#include <unistd.h>

#include <algorithm>

#include "base/format.h"
#include "checks/choice.h"
#include "diagnose/usage.h"

namespace gpunode {
namespace {

// A MIG instance's own structures count as used: about 36 MiB a slice. Any context takes more than this.
constexpr uint64_t kLeastInstanceOverhead = 128 * kMebibyte;
constexpr uint64_t kSliceOverhead = 40 * kMebibyte;
constexpr uint64_t kMostServerMemory = 1024 * kMebibyte;

// Its name ends in its profile, such as "3g.40gb".
uint64_t overhead_of(const MigInstance& instance) {
  const size_t at = instance.name.rfind("g.");
  const uint64_t slices =
      at != std::string::npos && at > 0 ? to_unsigned(instance.name.substr(at - 1, 1)).value_or(0) : 0;
  return std::max(kLeastInstanceOverhead, slices * kSliceOverhead);
}

// Where its memory is a NUMA node of the system, the page cache stays in it after a job.
bool lends_memory(const Gpu& gpu) {
  return contains(gpu.name, "GH200") || contains(gpu.name, "GB200") || contains(gpu.name, "GB300");
}

// These sit on an idle GPU for as long as the node is up.
bool is_resident_server(const ProcessUse& process) {
  if (process.user == nullptr || process.listed.memory_bytes.value_or(0) > kMostServerMemory) return false;
  const std::string& name = process.user->process.name;
  return name.starts_with("nvidia-cuda-mps") ||
         (process.listed.kinds == Strings{"graphics"} && has({"X", "Xorg", "Xwayland", "gnome-shell"}, name));
}

std::string name_user(const GpuProcess& listed, const GpuUser* user) {
  if (user == nullptr) return fmt::format("pid {}", listed.pid);
  const std::string owner = user->owner.label();
  return fmt::format("{} (pid {}{}{})", user->process.name, user->process.pid, owner.empty() ? "" : ", ",
                     owner);
}

Strings users_of(const GpuUse& use, const MigInstance* instance) {
  Strings users;
  // NVML's own list, since `use` leaves out the processes that this PID namespace hides.
  for (const GpuProcess& listed : *use.gpu->processes) {
    const MigInstance* place = find_instance(*use.gpu, listed);
    if (place != nullptr && place != instance) continue;
    const auto known =
        std::ranges::find(use.processes, listed.pid, [](const ProcessUse& one) { return one.listed.pid; });
    if (known == use.processes.end() || !is_resident_server(*known))
      add_once(users, name_user(listed, known != use.processes.end() ? known->user : nullptr));
  }
  return users;
}

std::string holder_among_jobs(const CheckRequest& request, const NodeView& view, const Gpu& gpu) {
  const std::vector<RunningJob>& jobs = *view.node_info.jobs;
  const bool has_own_job =
      !request.own_slurm_job.empty() || std::ranges::any_of(jobs, &RunningJob::runs_gpunode);
  // With MIG, Slurm numbers the instances in an order of its own.
  const bool has_mig =
      std::ranges::any_of(view.snapshot.driver.gpus, [](const Gpu& one) { return one.mig_enabled == true; });
  for (const RunningJob& job : jobs) {
    if (is_own_job(request, job)) continue;
    if (job.gpus && (job.gpus->empty() || !has_mig)) {
      if (std::ranges::any_of(*job.gpus, [&](const std::string& name) { return means_gpu(name, gpu); }))
        return "allocated to Slurm job " + job.id;
    } else if (!has_own_job) {  // Slurm has given a job's GPUs to no other
      return fmt::format("perhaps allocated to Slurm job {}, whose GPUs cannot be seen", job.id);
    }
  }
  return {};
}

std::string holder_among_pods(const NodeView& view, const GpuUse& use, const MigInstance* instance) {
  for (const Owner* owner : pods_holding(view.snapshot, *use.gpu, instance)) {
    if (owner->pod_uid != view.node_info.own_pod_uid) return "allocated to pod " + owner->label();
  }
  return {};
}

// Only memory shows the processes that the list leaves out. A GPU that shares the system's does not count it,
// and there the node's own view of the list has to agree with the utilisation.
std::string doubt_about(const NodeView& view, const Gpu& gpu, std::optional<uint64_t> unexplained_bytes) {
  if (view.node_info.jobs.is_unreadable()) return view.node_info.jobs.reason();
  // Only root can read the kubelet's records, so for any other user they prove nothing.
  const Fact<Checkpoint>& checkpoint = view.snapshot.checkpoint;
  if (checkpoint.is_unreadable() && ::geteuid() == 0) return checkpoint.reason();
  if (unexplained_bytes) return {};
  const bool sees_all = view.snapshot.system->host_pid_namespace == true && gpu.processes.known();
  return sees_all && gpu.utilization == 0U ? "" : "NVML does not say how much of its memory is in use";
}

}  // namespace

std::optional<CheckResult> find_use(const CheckRequest& request, const NodeView& view,
                                    const ChosenGpu& chosen) {
  const std::vector<GpuUse> usage = find_usage(view.snapshot);
  const GpuUse& use = *std::ranges::find(usage, chosen.gpu, &GpuUse::gpu);
  const MigInstance* instance = chosen.instance;
  const std::optional<uint64_t> unexplained = instance != nullptr         ? instance->used_bytes
                                              : lends_memory(*chosen.gpu) ? std::nullopt
                                                                          : use.unattributed_bytes;

  CheckResult result{.test = "busy", .gpus = {chosen.tested.as_checked()}, .status = CheckStatus::skipped};
  if (const Strings users = users_of(use, instance); !users.empty()) {
    result.reason = "used by " + join_some(users, 2);
  } else if (unexplained > (instance != nullptr ? overhead_of(*instance) : kDriverOverhead)) {
    result.reason = format_bytes(unexplained.value_or(0)) + " in use by processes that are not listed here";
  }
  if (result.reason.empty()) result.reason = holder_among_jobs(request, view, *chosen.gpu);
  if (result.reason.empty()) result.reason = holder_among_pods(view, use, instance);
  if (!result.reason.empty()) return result;

  const std::string doubt = doubt_about(view, *chosen.gpu, unexplained);
  if (doubt.empty()) return std::nullopt;
  result.status = CheckStatus::unknown;
  result.reason = "it may be in use: " + doubt;
  return result;
}

}  // namespace gpunode
