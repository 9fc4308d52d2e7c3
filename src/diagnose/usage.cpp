#include "diagnose/usage.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/rules.h"
#include "runtimes/pods.h"

namespace gpunode {
namespace {

// Drivers before 510 count what they reserve as used. It is some hundreds of mebibytes.
constexpr uint64_t kMostReserved = 1024 * kMebibyte;

bool is_allocated(const Allocation& allocation, const Gpu& gpu) {
  return std::ranges::any_of(allocation.devices, [&](const std::string& id) { return names_gpu(id, gpu); });
}

bool lacks_allocation(const Snapshot& snapshot, const GpuUser& user, const Gpu& gpu) {
  const Checkpoint& checkpoint = *snapshot.checkpoint;
  const Owner& owner = user.owner;
  // Without a device plugin or a claim there are no allocations to go by. NVIDIA's own pods serve every GPU.
  const bool is_allocating =
      !checkpoint.resources.empty() || std::ranges::any_of(checkpoint.allocations, &Allocation::is_of_claim);
  if (owner.pod_uid.empty() || owner.has_ended || !is_allocating || gpu.uuid.empty() ||
      gpu.mig_instances.is_unreadable())
    return false;
  if (is_gpu_system_pod(owner.pod_name) || user.process.name.starts_with("nvidia-cuda-mps")) return false;
  bool has_allocation = false;
  for (const Allocation& allocation : checkpoint.allocations) {
    if (allocation.pod_uid != owner.pod_uid) continue;
    if (allocation.is_for_admin || is_allocated(allocation, gpu)) return false;
    has_allocation = true;
  }
  return has_allocation || !user.is_granted;
}

void add_listed(const Snapshot& snapshot, GpuUse& use) {
  const bool sees_all = snapshot.system->host_pid_namespace != false;
  if (!nvml_pids_are_visible(snapshot)) return;
  for (const GpuProcess& listed : *use.gpu->processes) {
    const auto found = std::ranges::find(*snapshot.users, listed.pid, &GpuUser::listed_as);
    const GpuUser* user = found != snapshot.users->end() ? &*found : nullptr;
    if (user == nullptr && !sees_all) continue;
    // Some drivers list threads, and a process once for each.
    const auto same = std::ranges::find_if(use.processes, [&](const ProcessUse& other) {
      return user != nullptr && other.user != nullptr && other.user->process.pid == user->process.pid &&
             other.listed.gpu_instance == listed.gpu_instance &&
             other.listed.compute_instance == listed.compute_instance;
    });
    if (same == use.processes.end()) {
      use.processes.push_back(
          {.listed = listed,
           .user = user,
           .without_allocation = user != nullptr && lacks_allocation(snapshot, *user, *use.gpu)});
    } else if (listed.memory_bytes) {
      same->listed.memory_bytes = same->listed.memory_bytes.value_or(0) + *listed.memory_bytes;
    }
  }
}

void add_holders_in_view(const Snapshot& snapshot, GpuUse& use) {
  if (snapshot.system->host_pid_namespace != false || !use.gpu->minor_number) return;
  const std::string device = device_file_of(use.gpu->minor_number);
  for (const GpuUser& holder : snapshot.holders->processes) {
    const bool is_listed = std::ranges::any_of(use.processes, [&](const ProcessUse& other) {
      return other.user != nullptr && other.user->process.pid == holder.process.pid;
    });
    if (!is_listed && has(holder.devices, device))
      use.processes.push_back({.user = &holder, .from_open_device = true});
  }
}

std::optional<uint64_t> unattributed(const GpuUse& use) {
  if (!use.gpu->used_bytes) return std::nullopt;
  uint64_t left = *use.gpu->used_bytes;
  for (const ProcessUse& process : use.processes)
    left -= std::min(left, process.listed.memory_bytes.value_or(0));
  constexpr uint64_t kMostForInstances = 320 * kMebibyte;  // what MIG itself uses for seven instances
  if (use.gpu->mig_enabled == true && left <= kMostForInstances) return 0;
  return use.gpu->used_includes_reserved && left <= kMostReserved ? 0 : left;
}

void add_allocations(const Snapshot& snapshot, GpuUse& use) {
  use.allocated_to = pods_holding(snapshot, *use.gpu);
  // An empty list proves nothing by itself: memory and utilisation have to agree.
  const Gpu& gpu = *use.gpu;
  use.idle = !use.allocated_to.empty() && !gpu.fault && gpu.processes.known() && gpu.processes->empty() &&
             gpu.utilization.value_or(0) == 0 && use.unattributed_bytes &&
             *use.unattributed_bytes <= kDriverOverhead;
}

void hidden_processes(const Node& node, const std::vector<GpuUse>& usage, Findings& out) {
  if (node->system->host_pid_namespace != false || node->system->wsl) return;
  for (const GpuUse& use : usage) {
    if (use.unattributed_bytes.value_or(0) <= kDriverOverhead) continue;
    out.raise("pid-namespace-hides-processes", subject_of(*use.gpu),
              "this PID namespace hides the processes that use the GPU's memory; nothing is broken")
        .seen(subject_of(*use.gpu), format_bytes(use.unattributed_bytes.value_or(0)) +
                                        " in use that no visible process accounts for")
        .fix("Look from the node, or from a pod with hostPID.", "sudo gpunode ps");
  }
}

void unallocated_use(const std::vector<GpuUse>& usage, Findings& out) {
  for (const GpuUse& use : usage) {
    for (const ProcessUse& process : use.processes) {
      if (!process.without_allocation) continue;
      const GpuUser& user = *process.user;
      const std::string pod = user.owner.is_pod() ? user.owner.label() : user.owner.pod_uid;
      out.raise("gpu-used-without-allocation", pod, "a pod uses a GPU that it was not allocated")
          .seen("pod " + pod, fmt::format("{} (pid {}) is on GPU {}, {}", user.process.name, user.process.pid,
                                          use.gpu->index, subject_of(*use.gpu)));
    }
  }
}

void orphaned_processes(const std::vector<GpuUse>& usage, Findings& out) {
  for (const auto& [gpu, user, memory_bytes] : find_orphans(usage)) {
    const Owner& owner = user->owner;
    const bool is_of_job = !owner.slurm_job.empty();
    const std::string ended =
        is_of_job ? "job " + owner.slurm_job : "pod " + (owner.is_pod() ? owner.label() : owner.pod_uid);
    out.raise("gpu-process-orphaned", subject_of(*gpu),
              fmt::format("a process still holds a GPU after its {} has ended", is_of_job ? "job" : "pod"))
        .seen(ended,
              fmt::format("{} (pid {}, user {}) holds {}GPU {}", user->process.name, user->process.pid,
                          user->user, memory_bytes ? format_bytes(*memory_bytes) + " of " : "", gpu->index))
        .fill("pid", std::to_string(user->process.pid));
  }
}

void apply_usage_rules(const Node& node, const std::vector<GpuUse>& usage, Findings& out) {
  hidden_processes(node, usage, out);
  unallocated_use(usage, out);
  orphaned_processes(usage, out);
}

}  // namespace

bool names_gpu(std::string_view id, const Gpu& gpu) {
  id = cut(id, "::").first;  // a replica of a shared GPU
  constexpr size_t kShortestUuid = 8;
  if (id.starts_with("MIG-GPU-")) id = cut(id.substr(4), "/").first;  // the form before driver 470
  if (id.starts_with("GPU-")) return id.size() >= kShortestUuid && gpu.uuid.starts_with(id);
  if (id.starts_with("MIG-")) return std::ranges::count(*gpu.mig_instances, id, &MigInstance::uuid) > 0;
  if (id.starts_with("nvidia"))
    return gpu.minor_number && to_unsigned(cut(id.substr(6), "/").first) == *gpu.minor_number;
  return to_unsigned(cut(id, ":").first) == gpu.index;
}

bool names_gpu(std::string_view id, const GpuRecord& record) {
  Gpu gpu = record.nvml != nullptr ? *record.nvml : Gpu{.index = UINT32_MAX};
  gpu.uuid = record.uuid;
  gpu.minor_number = record.minor_number;
  return names_gpu(id, gpu);
}

std::optional<uint64_t> instance_named(std::string_view id, const Gpu& gpu) {
  id = cut(id, "::").first;
  if (id.starts_with("MIG-GPU-")) return to_unsigned(cut(cut(id, "/").second, "/").first);
  if (contains(id, "/gi")) return to_unsigned(cut(cut(id, "/gi").second, "/").first);
  const auto [index, slot] = cut(id, ":");
  for (const MigInstance& instance : *gpu.mig_instances) {
    if (instance.uuid == id || to_unsigned(slot) == instance.index) return instance.gpu_instance;
  }
  return std::nullopt;
}

bool names_instance(std::string_view id, const Gpu& gpu, const MigInstance& instance) {
  if (id.starts_with("MIG-") && !contains(id, "/")) return cut(id, "::").first == instance.uuid;
  const std::optional<uint64_t> named = instance_named(id, gpu);
  return names_gpu(id, gpu) && (!named || named == instance.gpu_instance);
}

std::vector<const Owner*> pods_holding(const Snapshot& snapshot, const Gpu& gpu,
                                       const MigInstance* instance) {
  const auto names_it = [&](const std::string& id) {
    return instance != nullptr ? names_instance(id, gpu, *instance) : names_gpu(id, gpu);
  };
  std::vector<const Owner*> pods;
  for (const Allocation& allocation : snapshot.checkpoint->allocations) {
    if (std::ranges::none_of(allocation.devices, names_it)) continue;
    const auto owner = std::ranges::find_if(snapshot.live_pods, [&](const Owner& one) {
      return one.pod_uid == allocation.pod_uid && one.container_name == allocation.container;
    });
    if (owner != snapshot.live_pods.end() && std::ranges::count(pods, &*owner) == 0) pods.push_back(&*owner);
  }
  return pods;
}

const MigInstance* find_instance(const Gpu& gpu, const GpuProcess& process) {
  const auto found = std::ranges::find_if(*gpu.mig_instances, [&](const MigInstance& instance) {
    return process.gpu_instance && instance.gpu_instance == process.gpu_instance &&
           instance.compute_instance == process.compute_instance;
  });
  return found != gpu.mig_instances->end() ? &*found : nullptr;
}

std::vector<GpuUse> find_usage(const Snapshot& snapshot) {
  std::vector<GpuUse> usage;
  for (const Gpu& gpu : snapshot.driver.gpus) {
    GpuUse& use = usage.emplace_back(GpuUse{.gpu = &gpu});
    add_listed(snapshot, use);
    add_holders_in_view(snapshot, use);
    use.unattributed_bytes = unattributed(use);
    add_allocations(snapshot, use);
  }
  return usage;
}

std::vector<Orphan> find_orphans(const std::vector<GpuUse>& usage) {
  std::vector<Orphan> orphans;
  for (const GpuUse& use : usage) {
    for (const ProcessUse& process : use.processes) {
      if (process.user != nullptr && process.user->owner.has_ended)
        orphans.push_back({use.gpu, process.user, process.listed.memory_bytes});
    }
  }
  return orphans;
}

void check_usage(const Node& node, Findings& out) { apply_usage_rules(node, find_usage(*node), out); }

std::vector<Finding> judge_usage(const Snapshot& snapshot, const std::vector<GpuUse>& usage) {
  Findings findings;
  apply_usage_rules(Node(snapshot), usage, findings);
  std::vector<Finding> unranked = findings.finish(snapshot.policy);
  return rank(unranked);
}

}  // namespace gpunode
