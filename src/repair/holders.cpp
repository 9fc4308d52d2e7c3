#include "repair/holders.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/usage.h"
#include "remedy/gpu_users.h"

namespace gpunode {
namespace {

void add_user(const GpuUser& user, std::vector<Blocker>& blockers) {
  const Process& process = user.process;
  const auto is_same = [&](const Blocker& one) { return one.process && one.process->pid == process.pid; };
  if (lets_go_when_asked(user) || std::ranges::any_of(blockers, is_same)) return;
  blockers.push_back({.name = describe(user), .process = process});
}

void add_work(const GpuUse& use, std::vector<Blocker>& blockers) {
  for (const ProcessUse& process : use.processes) {
    if (process.user != nullptr) {
      add_user(*process.user, blockers);
    } else {
      blockers.push_back({.name = fmt::format("pid {}", process.listed.pid)});
    }
  }
  for (const Owner* pod : use.allocated_to) blockers.push_back({.name = "pod " + pod->label()});
}

}  // namespace

std::vector<Blocker> find_blockers(const Snapshot& usage, const GpuRepair& repair, const RepairPlan& plan) {
  std::vector<Blocker> blockers;
  // A test has a guard of its own.
  if (repair.action != RepairAction::reset && repair.action != RepairAction::reboot) return blockers;
  const auto is_unfit = [&](const Gpu& gpu) {
    return std::ranges::any_of(
        plan.repairs, [&](const GpuRepair& one) { return one.gpu.empty() || one.gpu == gpu.address; });
  };
  for (const GpuUse& use : find_usage(usage)) {
    // A process on a dead GPU may be beyond killing, so only work on the healthy ones holds a reboot up.
    if (repair.action == RepairAction::reboot ? is_unfit(*use.gpu)
                                              : !has(repair.addresses(), use.gpu->address))
      continue;
    add_work(use, blockers);
    if (repair.action == RepairAction::reboot) continue;
    for (const GpuUser& holder : usage.holders->processes) {
      // A GPU that needs a reset may not give its minor number, and then any holder may be its own.
      if (!use.gpu->minor_number || has(holder.devices, device_file_of(use.gpu->minor_number)))
        add_user(holder, blockers);
    }
  }
  if (repair.action == RepairAction::reset && (!usage.holders.known() || usage.holders->unreadable > 0))
    blockers.push_back({.name = "processes that could not be examined"});
  return blockers;
}

std::string describe_blockers(const std::vector<Blocker>& blockers, RepairAction action) {
  Strings names;
  for (const Blocker& blocker : blockers) names.push_back(blocker.name);
  return fmt::format("{} {}; stop that first{}",
                     action == RepairAction::reboot ? "a reboot would end the work of" : "it is held by",
                     join_some(names),
                     std::ranges::all_of(blockers, [](const Blocker& one) { return one.process.has_value(); })
                         ? ", or use --kill"
                     : action == RepairAction::reset ? " (--kill ends only processes)"
                                                     : "");
}

}  // namespace gpunode
