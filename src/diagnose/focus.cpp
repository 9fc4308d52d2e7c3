#include "diagnose/focus.h"

#include <algorithm>
#include <tuple>

#include "diagnose/usage.h"

namespace gpunode {
namespace {

struct Focus {
  Strings names;                // as subjects
  Strings gpus;                 // by address
  Strings device_ids;           // as it was given them
  bool has_started = true;      // every container of it runs
  bool gpus_are_known = false;  // else any GPU may be its own
};

Strings device_ids_of(const Container& container) {
  if (!container.allocated.empty()) return container.allocated;
  Strings ids = container.visible_devices();
  for (const std::string& device : container.cdi_devices) ids.emplace_back(cut(device, "=").second);
  return ids;
}

Focus focus_of(const Node& node) {
  Focus focus;
  size_t unmatched = 0;
  for (const ExaminedContainer& examined : *node->containers) {
    add_once(focus.names, subject_of(examined));
    focus.has_started &= !examined.view.is_absent();
    const Strings ids = device_ids_of(examined.container);
    focus.device_ids.insert(focus.device_ids.end(), ids.begin(), ids.end());
    // A container without a list of devices, as through plain CDI, has the nodes of its own GPUs only.
    for (const ProcGpu& gpu :
         ids.empty() && examined.view->own_root ? node->driver_proc->gpus : std::vector<ProcGpu>()) {
      if (find_node(examined.view->nodes, device_file_of(gpu.minor_number)) != nullptr)
        add_once(focus.gpus, gpu.address);
    }
  }
  for (const std::string& id : focus.device_ids) {
    const auto by_nvml =
        std::ranges::find_if(node->driver.gpus, [&](const Gpu& gpu) { return names_gpu(id, gpu); });
    // A GPU that no longer answers NVML is still listed in /proc.
    const auto by_proc = std::ranges::find_if(node->driver_proc->gpus, [&](const ProcGpu& gpu) {
      return names_gpu(id, Gpu{.index = UINT32_MAX, .uuid = gpu.uuid, .minor_number = gpu.minor_number});
    });
    if (by_nvml != node->driver.gpus.end()) {
      add_once(focus.gpus, subject_of(*by_nvml));
    } else if (by_proc != node->driver_proc->gpus.end()) {
      add_once(focus.gpus, by_proc->address);
    } else {
      ++unmatched;
    }
  }
  focus.gpus_are_known = unmatched == 0 && !focus.gpus.empty();
  return focus;
}

bool hits_another_instance(const Node& node, const Focus& focus, const Finding& finding) {
  const Gpu* gpu = finding.subjects.empty() ? nullptr : node.find_gpu(finding.subjects.front());
  if (!finding.gpu_instance || gpu == nullptr) return false;
  bool has_instance = false;
  for (const MigInstance& instance : *gpu->mig_instances) {
    if (std::ranges::none_of(focus.device_ids,
                             [&](const std::string& id) { return names_instance(id, *gpu, instance); }))
      continue;
    if (instance.gpu_instance.value_or(*finding.gpu_instance) == finding.gpu_instance) return false;
    has_instance = true;
  }
  return has_instance;
}

enum class Concern : uint8_t { own, shared, elsewhere };

Concern concern_of(const Node& node, const Focus& focus, const Finding& finding) {
  const auto names_any = [&](const Strings& subjects) {
    return std::ranges::any_of(finding.subjects, [&](const std::string& one) { return has(subjects, one); });
  };
  if (hits_another_instance(node, focus, finding)) return Concern::elsewhere;
  if (names_any(focus.names) || names_any(focus.gpus)) return Concern::own;
  const bool names_a_gpu =
      finding.effect.impact == Impact::gpu ||
      (!finding.subjects.empty() && node.find_device(finding.subjects.front()) != nullptr);
  if (names_a_gpu) return focus.gpus_are_known ? Concern::elsewhere : Concern::shared;
  // What only keeps new work from starting does not harm work that runs.
  const bool stops_new_work = finding.effect.impact == Impact::node && finding.effect.stops != Stops::gpus;
  return stops_new_work && focus.has_started ? Concern::elsewhere : Concern::shared;
}

}  // namespace

void focus_on_target(const Node& node, Report& report) {
  if (!node->target.is_named() || node->containers->empty()) return;
  const Focus focus = focus_of(node);
  // A root cause concerns the target as much as any finding that it explains.
  std::map<std::pair<std::string, Severity>, Concern> concerns;
  for (const Finding& finding : report.unranked) {
    for (const Finding& root : report.findings) {
      if (root.id != finding.root_cause || (finding.is_root() && root.severity != finding.severity)) continue;
      Concern& concern = concerns.try_emplace({root.id, root.severity}, Concern::elsewhere).first->second;
      concern = std::min(concern, concern_of(node, focus, finding));
    }
  }
  for (Finding& finding : report.findings)
    finding.is_elsewhere = concerns[{finding.id, finding.severity}] == Concern::elsewhere;
  std::ranges::stable_sort(report.findings, {}, [&](const Finding& one) {
    return std::tuple(one.is_elsewhere, one.severity, concerns[{one.id, one.severity}]);
  });
  const Finding* first = report.findings.empty() ? nullptr : &report.findings.front();
  const bool has_cause = first != nullptr && !first->is_elsewhere && first->severity != Severity::info;
  report.target = {.name = join(focus.names),
                   .gpus = focus.gpus_are_known ? focus.gpus : Strings(),
                   .cause = has_cause ? first->id : ""};
}

}  // namespace gpunode
