#include "diagnose/coverage.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/format.h"

namespace gpunode {
namespace {

template <class Section>
concept IsFact = requires(Section& section) {
  section.is_unreadable();
};

constexpr auto kCountFacts = []<class... Sections>(const Sections&... /*sections*/) {
  return std::integral_constant<size_t, (size_t{IsFact<Sections>} + ...)>();
};
static_assert(decltype(Snapshot().with_fields(kCountFacts))::value == kSectionAreas.size(),
              "each Fact of a Snapshot needs a row in kSectionAreas");

void note_unreadable_sections(const Node& node, Findings& out) {
  const Views names = words(Snapshot::kFieldNames, ", ");
  auto name = names.begin();
  const auto note = [&](const auto& section) {
    if constexpr (IsFact<decltype(section)>) {
      const auto* row = std::ranges::find(kSectionAreas, *name, &SectionArea::section);
      const SectionArea& listed = kSectionAreas.at(static_cast<size_t>(row - kSectionAreas.begin()));
      const bool is_beside_the_point = (listed.needed == Needed::with_pci && node->system->wsl) ||
                                       (listed.needed == Needed::on_the_node && node.inside());
      if (!is_beside_the_point) out.unchecked_if_unreadable(std::string(listed.area), section);
    }
    ++name;
  };
  node->with_fields([&](const auto&... sections) { (note(sections), ...); });
}

void note_cuda_gap(const DriverState& driver, Findings& out) {
  const Fact<unsigned>& status = driver.cuda_status;
  if (!driver.answered() || driver.count == 0U || status.known()) return;
  if (driver.cuda_fault) return out.unchecked("cuda", describe(*driver.cuda_fault));
  if (status.is_absent())
    return out.unchecked("cuda", "CUDA was not started: that needs libcuda, nvidia_uvm and /dev/nvidia-uvm");
  out.unchecked("cuda", status.was_collected() ? status.reason() : "CUDA was not started");
}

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
  return snapshot.driver.answered() && !snapshot.system->confined && !snapshot.system->system_container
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
  for (const Gaps* more : {&snapshot.lost_workers, &snapshot.gaps})
    gaps.insert(gaps.end(), more->begin(), more->end());
  return gaps;
}

void note_gaps(const Node& node, Findings& out) {
  if (!node->target.problem.empty()) out.unchecked("target", node->target.problem);
  for (const Gap& gap : node->lost_workers) out.unchecked(gap.area, gap.reason);
  if (!node->policy.error.empty()) out.unchecked("policy", node->policy.error);
  note_unreadable_sections(node, out);
  if (node->module.known()) out.unchecked_if_unreadable("kernel-module", node->module->nodes);
  if (node->driver_files->needs_no_module && !node->module->loaded && node->driver.answered())
    out.unchecked("kernel-module", "NVML answers though no module is loaded, as a mock does");
  if (node.may_have_gpus()) note_driver_gaps(*node, out);
  for (const std::string& problem : node->driver_files->problems) out.unchecked("driver-files", problem);
  note_cuda_gap(node->driver, out);
  if (node->system->confined && node->driver.answered() &&
      node->pci->gpus.size() > node->driver.gpus.size() && !node.inside()) {
    out.unchecked("gpu", fmt::format("gpunode's own container or job sees {} of {} GPUs",
                                     node->driver.gpus.size(), node->pci->gpus.size()));
  }
  if (node.inside()) {
    out.unchecked("runtime",
                  "gpunode ran inside a container; the runtime can be examined from the node only");
  }
  for (const Gap& gap : node->gaps) out.unchecked(gap.area, gap.reason);
}

bool saw_python(const Snapshot& snapshot) {
  return std::ranges::any_of(*snapshot.workloads, [](const Workload& one) {
    return std::ranges::any_of(one.python->frameworks,
                               [](const Framework& each) { return !each.cuda.is_unreadable(); });
  });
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
  if (const auto* row = std::ranges::find(kSectionAreas, gap.area, &SectionArea::area);
      row != kSectionAreas.end())
    return row->layer;
  if (has({"gpu", "nvlink", "capture"}, gap.area)) return Layer::hardware;
  if (gap.area == "procfs") return Layer::kernel;
  if (has({"driver", "cuda", "fabric", "mig", "policy"}, gap.area)) return Layer::driver;
  if (has({"target", "container", "container-log", "device-access", "users"}, gap.area))
    return Layer::container;
  return Layer::runtime;
}

}  // namespace gpunode
