#pragma once

#include <optional>
#include <string>
#include <vector>

#include "repair/plan.h"

// Who stands in the way of a step.
namespace gpunode {

struct Blocker {
  std::string name;                // "nvtop (pid 5000)", or "pod ml/train-0"
  std::optional<Process> process;  // empty if ending a process would not remove it
};

// `usage` is a snapshot with Scope::holders. gpunode's own daemons are left out: they let go when asked.
std::vector<Blocker> find_blockers(const Snapshot& usage, const GpuRepair& repair, const RepairPlan& plan);
std::string describe_blockers(const std::vector<Blocker>& blockers, RepairAction action);

}  // namespace gpunode
