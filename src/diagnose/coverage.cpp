#include "diagnose/coverage.h"

#include <algorithm>
#include <map>

#include "base/format.h"

namespace gpunode {
namespace {

void note_driver_gaps(const Snapshot& snapshot, Findings& out) {
  const DriverState& driver = snapshot.driver;
  if (!driver.not_asked.empty()) out.unchecked("driver", "NVML was not asked: " + driver.not_asked);
  if (driver.fault) {
    const bool from_a_pod = snapshot.system->confined && !snapshot.system->container_root &&
                            driver.fault->kind == FaultKind::error;
    out.unchecked(
        "driver",
        describe(*driver.fault) + (driver.control_denied.empty() ? "" : "; " + driver.control_denied) +
            (from_a_pod ? "; NVML opens the devices of gpunode's own container, which has to be privileged"
                        : ""));
  }
  if (driver.count == 0U) out.unchecked("driver", "NVML sees no GPU");
  for (const Gpu& gpu : driver.gpus) {
    if (gpu.fault) out.unchecked("gpu", subject_of(gpu) + ": " + describe(*gpu.fault));
    if (!gpu.failed_calls.empty()) out.unchecked("gpu", subject_of(gpu) + ": " + describe(gpu.failed_calls));
  }
}

}  // namespace

size_t count_unlisted_gpus(const Snapshot& snapshot) {
  const auto excluded =
      static_cast<size_t>(std::ranges::count_if(snapshot.driver_proc->gpus, &ProcGpu::excluded));
  const size_t bound = snapshot.module->bound_gpus.size();
  return snapshot.driver.answered() && !snapshot.system->confined
             ? bound - std::min(bound, snapshot.driver.gpus.size() + excluded)
             : 0;
}

Gaps driver_gaps(const Snapshot& snapshot) {
  Findings findings;
  if (const size_t unlisted = count_unlisted_gpus(snapshot); unlisted > 0) {
    findings.unchecked("gpu", fmt::format("NVML does not list {} of the driver's GPUs", unlisted));
  }
  note_driver_gaps(snapshot, findings);
  Gaps gaps = findings.gaps();
  gaps.insert(gaps.end(), snapshot.gaps.begin(), snapshot.gaps.end());
  return gaps;
}

void note_gaps(const Node& node, Findings& out) {
  if (!node->target.problem.empty()) out.unchecked("target", node->target.problem);
  out.unchecked_if_unreadable("system", node->system);
  if (!node->system->wsl) out.unchecked_if_unreadable("pci", node->pci);
  out.unchecked_if_unreadable("kernel-log", node->kernel_log);
  out.unchecked_if_unreadable("kernel-module", node->module);
  if (node->module.known()) out.unchecked_if_unreadable("kernel-module", node->module->nodes);
  out.unchecked_if_unreadable("kernel-module", node->driver_proc);
  if (node.may_have_gpus()) note_driver_gaps(*node, out);
  for (const std::string& problem : node->driver_files->problems) out.unchecked("driver-files", problem);
  if (node->driver.answered() && node->driver.count > 0U && !node->driver.cuda_status.known()) {
    out.unchecked("cuda", node->driver.cuda_status.is_absent()
                              ? "CUDA was not started: that needs libcuda, nvidia_uvm and /dev/nvidia-uvm"
                              : "CUDA was not started" + (node->driver.cuda_status.reason() == "not collected"
                                                              ? ""
                                                              : ": " + node->driver.cuda_status.reason()));
  }
  if (node->system->confined && node->driver.answered() &&
      node->pci->gpus.size() > node->driver.gpus.size() && !node.inside()) {
    out.unchecked("gpu", fmt::format("gpunode's own container or job sees {} of {} GPUs",
                                     node->driver.gpus.size(), node->pci->gpus.size()));
  }
  if (node.inside()) {
    out.unchecked("runtime",
                  "gpunode ran inside a container; the runtime can be examined from the node only");
  } else {
    out.unchecked_if_unreadable("processes", node->services);
    out.unchecked_if_unreadable("runtime", node->engines);
    out.unchecked_if_unreadable("cdi", node->cdi_specs);
    out.unchecked_if_unreadable("kubelet", node->checkpoint);
    out.unchecked_if_unreadable("kubelet", node->device_plugin);
    out.unchecked_if_unreadable("kubelet", node->inotify);
    out.unchecked_if_unreadable("slurm", node->slurm);
  }
  out.unchecked_if_unreadable("containers", node->containers);
  out.unchecked_if_unreadable("gpu-users", node->users);
  for (const Gap& gap : node->gaps) out.unchecked(gap.area, gap.reason);
}

Gaps condense(const Gaps& gaps) {
  constexpr size_t kMostOfAnArea = 4;
  Gaps kept;
  std::map<std::string, size_t> counts;
  for (const Gap& gap : gaps) {
    if (std::ranges::find(kept, gap) == kept.end() && ++counts[gap.area] <= kMostOfAnArea)
      kept.push_back(gap);
  }
  for (const auto& [area, count] : counts) {
    if (count <= kMostOfAnArea) continue;
    const auto last = std::find_if(kept.rbegin(), kept.rend(),
                                   [&, name = area](const Gap& gap) { return gap.area == name; });
    last->reason += fmt::format(" (and {} more)", count - kMostOfAnArea);
  }
  return kept;
}

Layer layer_of(const Gap& gap) {
  if (has({"system", "pci", "gpu"}, gap.area)) return Layer::hardware;
  if (has({"kernel-log", "kernel-module", "procfs"}, gap.area)) return Layer::kernel;
  if (has({"driver", "driver-files", "cuda", "fabric", "mig"}, gap.area)) return Layer::driver;
  if (has({"target", "container", "containers", "container-log", "device-access", "gpu-users", "users"},
          gap.area))
    return Layer::container;
  return Layer::runtime;
}

}  // namespace gpunode
