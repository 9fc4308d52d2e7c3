#include "agent/scan/repair_report.h"

#include <algorithm>

#include "agent/scan/notices.h"
#include "base/format.h"
#include "diagnose/usage.h"
#include "host/boot.h"
#include "repair/device_control.h"

namespace gpunode {
namespace {

// A fault of the driver's files leaves running pods at work, so it is no reason to evict one.
Strings gpus_to_clear(const RepairPlan& plan, const Health& health) {
  Strings gpus;
  for (const GpuRepair& repair : plan.repairs) {
    const bool has_cure = repair.action != RepairAction::none;
    for (const Fault& fault : health.faults) {
      const bool is_its_own = repair.gpu.empty() ? has_cure : !fault.is_node_wide;
      if (!is_its_own || fault.layer > Layer::kernel) continue;
      for (const std::string& gpu : fault.gpus) {
        if (repair.gpu.empty() ? fault.cause == repair.cause : gpu == repair.gpu) add_once(gpus, gpu);
      }
    }
    if (!repair.is_planned()) continue;
    for (const std::string& gpu : repair.addresses()) add_once(gpus, gpu);
  }
  return gpus;
}

// The text changes with each step that a repair records.
void add_incidents(const Incidents& incidents, RepairReport& summary) {
  for (const Incident& incident : incidents) {
    if (incident.is_open()) {
      summary.next.incident += fmt::format("{}-{}-{}/", incident.opened, incident.stage, incident.resets);
    } else {
      summary.tested = std::max(summary.tested, incident.changed);
    }
  }
  summary.next.incident += std::to_string(summary.tested);
}

// A GPU of the last repair that no ResourceSlice offers yet; "" if there is none.
std::string awaited_in_slices(const Snapshot& snapshot, int64_t last_tested) {
  const AgentRecord& agent = *snapshot.agent;
  Strings offered = agent.published;
  offered.insert(offered.end(), agent.on_demand.begin(), agent.on_demand.end());
  for (const Incident& incident : *snapshot.incidents) {
    if (agent.mode != "dra" || incident.changed != last_tested) continue;
    if (incident.gpu.empty() && offered.empty()) return "a GPU";
    const auto gpu = std::ranges::find(snapshot.driver.gpus, incident.gpu, &Gpu::address);
    if (gpu != snapshot.driver.gpus.end() &&
        std::ranges::none_of(offered, [&](const std::string& uuid) { return names_gpu(uuid, *gpu); }))
      return "GPU " + incident.gpu;
  }
  return {};
}

}  // namespace

RepairReport report_repairs(const Host& host, const Snapshot& snapshot, const Report& report,
                            const ScanRequest& request, const Health& health) {
  // The agent has waited a silence out before a scan counts, and the repair does so again.
  RepairRules rules{.may_reset = request.may_reset, .may_reboot = request.may_reboot, .least_silence = {}};
  if (health.node == Fitness::unfit) {
    const Result<std::string> program = find_nvidia_smi(host, *snapshot.driver_files);
    if (!program) rules.why_no_reset = program.error().message;
  }
  const RepairPlan plan = plan_repair(snapshot, report, rules);
  RepairReport summary{.next = {.boot = boot_key(*snapshot.system)},
                       .status = plan.status(),
                       .reason = plan.reason(),
                       .is_certain = plan.doubt.empty()};
  if (rules.may_reset || rules.may_reboot) summary.next.action = plan.next_action();
  add_incidents(*snapshot.incidents, summary);
  // The controller keeps its cordon, and starts on no other node, until claims can get the GPU again.
  const std::string awaited = plan.repairs.empty() ? awaited_in_slices(snapshot, summary.tested) : "";
  if (!awaited.empty() && summary.is_certain) {
    summary.is_certain = false;
    summary.reason = fmt::format("no ResourceSlice offers {} yet", awaited);
  }
  for (const GpuRepair& repair : plan.repairs) {
    summary.unfit.push_back(repair.gpu.empty() ? kEveryGpu : repair.gpu);
    if (repair.is_planned()) summary.next.gpus.push_back(summary.unfit.back());
    if (summary.cause.empty() || (repair.is_planned() && repair.action == plan.next_action()))
      summary.cause = repair.cause;
  }
  for (const AffectedPod& pod : pods_with_gpus(snapshot, gpus_to_clear(plan, health)))
    summary.pods[pod.uid] = pod.label();
  return summary;
}

}  // namespace gpunode
