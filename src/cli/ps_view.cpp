#include "cli/ps_view.h"

#include <algorithm>

#include "base/format.h"
#include "cli/options.h"
#include "cli/report_output.h"
#include "diagnose/coverage.h"

namespace gpunode {
namespace {

bool proc_is_a_containers(const System& system) {
  return system.container_root && system.host_pid_namespace == false && !system.proc_is_the_hosts;
}

Tree pod_to_json(const Owner& owner) {
  if (owner.pod_name.empty() && owner.pod_uid.empty()) return {};
  return Tree::object({{"namespace", Tree::text_or_null(owner.pod_namespace)},
                       {"name", Tree::text_or_null(owner.pod_name)},
                       {"uid", Tree::text_or_null(owner.pod_uid)}});
}

// Adds a process's identity. It is null for a process that has ended, except for the PID that NVML listed.
void add_identity(Tree& entry, const PsView& view, const GpuUser* user, std::optional<int> listed_pid) {
  const GpuUser nobody;
  const GpuUser& known = user != nullptr ? *user : nobody;
  const Owner& owner = known.owner;
  entry.append("pid", user != nullptr ? view.host_pid(known) : listed_pid);
  entry.append("container_pid", user != nullptr ? view.container_pid(known) : std::nullopt);
  entry.append("command", Tree::text_or_null(known.process.name));
  entry.append("user", Tree::text_or_null(known.user));
  entry.append("age_seconds", user != nullptr ? Tree(view.age_seconds(known)) : Tree());
  entry.append("container", owner.container_id.empty()
                                ? Tree()
                                : Tree::object({{"id", owner.container_id},
                                                {"name", Tree::text_or_null(owner.container_name)}}));
  entry.append("engine", Tree::text_or_null(name_of(owner.engine)));
  entry.append("pod", pod_to_json(owner));
  entry.append("slurm", owner.slurm_job.empty()
                            ? Tree()
                            : Tree::object({{"job", owner.slurm_job},
                                            {"step", Tree::text_or_null(owner.slurm_step)}}));
  entry.append("unit", Tree::text_or_null(owner.unit));
}

Tree process_to_json(const PsView& view, const Gpu& gpu, const ProcessUse& use) {
  const GpuProcess& listed = use.listed;
  Tree entry = Tree::object({{"gpu", gpu.index}});
  add_identity(entry, view, use.user, listed.pid);
  const MigInstance* instance = find_instance(gpu, listed);
  entry.append(
      "mig",
      !listed.gpu_instance
          ? Tree()
          : Tree::object({{"gpu_instance", listed.gpu_instance},
                          {"compute_instance", listed.compute_instance},
                          {"uuid", instance != nullptr ? Tree::text_or_null(instance->uuid) : Tree()}}));
  entry.append("kinds", listed.kinds);
  entry.append("memory_bytes", listed.memory_bytes);
  entry.append("utilization_percent", listed.utilization);
  entry.append("found_by", use.from_open_device ? "open-device" : "driver");
  entry.append("without_allocation", use.without_allocation);
  entry.append("orphaned", use.user != nullptr && use.user->owner.has_ended);
  return entry;
}

Tree gpu_to_json(const GpuUse& use) {
  const Gpu& gpu = *use.gpu;
  Tree allocations = Tree::List();
  for (const Owner* owner : use.allocated_to)
    allocations.push(Tree::object({{"pod", pod_to_json(*owner)}, {"container", owner->container_name}}));
  return Tree::object({{"index", gpu.index},
                       {"uuid", Tree::text_or_null(gpu.uuid)},
                       {"name", Tree::text_or_null(gpu.name)},
                       {"pci_address", Tree::text_or_null(gpu.address)},
                       {"total_bytes", gpu.total_bytes},
                       {"used_bytes", gpu.used_bytes},
                       {"unattributed_bytes", use.unattributed_bytes},
                       {"utilization_percent", gpu.utilization},
                       {"allocated_to", allocations},
                       {"allocated_and_idle", use.idle}});
}

Tree holders_to_json(const PsView& view) {
  if (!view.snapshot->holders.known()) return {};
  Tree list = Tree::List();
  for (const GpuUser& holder : view.snapshot->holders->processes) {
    Tree entry;
    add_identity(entry, view, &holder, std::nullopt);
    entry.append("devices", holder.devices);
    list.push(std::move(entry));
  }
  return list;
}

}  // namespace

PsView::PsView(const PsScan& scan, bool with_holders)
    : snapshot(&scan.snapshot),
      idle(&scan.idle.devices),
      holders(with_holders),
      usage(find_usage(*snapshot)),
      findings(judge_usage(*snapshot, usage)),
      gaps(driver_gaps(*snapshot)) {
  const Snapshot& seen = *snapshot;
  for (const Gpu& gpu : seen.driver.gpus) {
    if (!gpu.fault && gpu.processes.is_unreadable())
      gaps.push_back(
          {.area = "processes", .reason = fmt::format("GPU {}: {}", gpu.index, gpu.processes.reason())});
  }
  if (seen.checkpoint.is_unreadable() && seen.users.known())
    gaps.push_back({.area = "allocations", .reason = seen.checkpoint.reason()});
  if (!scan.idle.error.empty()) gaps.push_back({.area = "idle-gpus", .reason = scan.idle.error});
  if (!holders) return;
  if (seen.holders.is_unreadable()) gaps.push_back({.area = "holders", .reason = seen.holders.reason()});
  if (seen.holders->unreadable > 0) {
    gaps.push_back(
        {.area = "holders",
         .reason = fmt::format("the descriptors of {}: Permission denied",
                               count_of(static_cast<size_t>(seen.holders->unreadable), "process"))});
  }
  if (proc_is_a_containers(*seen.system))
    gaps.push_back({.area = "holders", .reason = "processes outside this PID namespace are hidden"});
}

std::optional<int> PsView::host_pid(const GpuUser& user) const {
  return proc_is_a_containers(*snapshot->system) && !user.process.inner_pid ? std::nullopt
                                                                            : std::optional(user.process.pid);
}

std::optional<int> PsView::container_pid(const GpuUser& user) const {
  return host_pid(user) ? user.process.inner_pid : user.process.pid;
}

int64_t PsView::age_seconds(const GpuUser& user) const {
  return std::max<int64_t>(snapshot->system->now - user.process.started(snapshot->system->boot_time), 0);
}

int PsView::exit_code() const {
  // --holders needs no driver, and is mostly used when the driver is down.
  if (holders)
    return snapshot->holders.known() && snapshot->holders->unreadable == 0 ? kExitFine : kExitUnknown;
  const bool all_listed =
      std::ranges::all_of(snapshot->driver.gpus, [](const Gpu& gpu) { return gpu.processes.known(); });
  return !usage.empty() && all_listed && count_unlisted_gpus(*snapshot) == 0 && snapshot->users.known() &&
                 snapshot->lost_workers.empty()
             ? kExitFine
             : kExitUnknown;
}

Tree ps_to_json(const PsView& view) {
  Tree gpus = Tree::List();
  Tree processes = Tree::List();
  for (const GpuUse& use : view.usage) {
    gpus.push(gpu_to_json(use));
    for (const ProcessUse& process : use.processes) processes.push(process_to_json(view, *use.gpu, process));
  }
  return Tree::object(
      {{"schema", "gpunode.ps/1"},
       {"node", Tree::text_or_null(view.snapshot->system->hostname)},
       {"findings", findings_to_json(view.findings)},
       {"gpus", gpus},
       {"processes", processes},
       {"idle", idle_to_json(*view.idle)},
       {"idle_totals", idle_totals_to_json(*view.idle)},
       {"holders", view.holders ? holders_to_json(view) : Tree()},
       {"holding_modules",
        view.holders && view.snapshot->holders.known() ? Tree(view.snapshot->holders->modules) : Tree()},
       {"unchecked", gaps_to_json(view.gaps)}});
}

}  // namespace gpunode
