#include "health/health.h"

#include <algorithm>
#include <utility>

#include "base/format.h"
#include "diagnose/coverage.h"
#include "driver/nvml_api.h"
#include "snapshot/gpu_record.h"

namespace gpunode {
namespace {

// A fault of the kernel module or the driver's files does no harm to the GPUs while CUDA still starts.
bool stops_every_gpu(const Snapshot& snapshot, const Finding& finding) {
  return finding.layer == Layer::hardware || !snapshot.driver.cuda_starts() ||
         snapshot.policy.treatment_of(finding.id) == Treatment::unfit;
}

Fault fault_of(const Snapshot& snapshot, const Finding& finding, const std::vector<GpuRecord>& records) {
  Fault fault{.cause = finding.root_cause, .layer = finding.layer, .effect = finding.effect};
  const auto is_named = [&](const GpuRecord& gpu) { return has(finding.subjects, gpu.subject()); };
  // With the impact `gpu`, a subject that is not listed is a GPU that has left the bus.
  fault.is_node_wide = finding.effect.impact != Impact::gpu && std::ranges::none_of(records, is_named);
  if (finding.effect.stops != Stops::gpus || finding.effect.impact == Impact::network) return fault;
  const bool hits_all = fault.is_node_wide && stops_every_gpu(snapshot, finding);
  for (const GpuRecord& gpu : records) {
    if (is_named(gpu) || (hits_all && !gpu.is_set_aside())) fault.gpus.push_back(gpu.subject());
  }
  return fault;
}

GpuHealth judge_gpu(const GpuRecord& record, const std::vector<Fault>& faults) {
  GpuHealth gpu{.address = record.subject(), .answered = record.answered()};
  for (const Fault& fault : faults) {
    if (!has(fault.gpus, gpu.address)) continue;
    if (std::exchange(gpu.state, Fitness::unfit) != Fitness::unfit) gpu.cause = fault.cause;
    gpu.cure = std::max(gpu.cure, fault.effect.cure);
  }
  return gpu;
}

bool was_left_out(const GpuRecord& record) {
  const std::optional<DriverFault> fault = record.nvml != nullptr ? record.nvml->fault : std::nullopt;
  return fault && fault->kind == FaultKind::left_out;
}

std::string why_unexamined(const Snapshot& snapshot, const Gaps& unchecked) {
  const Gaps& gaps = snapshot.lost_workers.empty() ? unchecked : snapshot.lost_workers;
  if (gaps.empty()) return "the driver did not answer";
  auto gap = std::ranges::find_if(gaps, [](const Gap& one) {
    return has({"driver", "gpu", "fabric"}, one.area);
  });
  if (gap == gaps.end()) gap = gaps.begin();
  return fmt::format("{} was not checked: {}", gap->area, gap->reason);
}

Tree cure_to_json(Cure cure) { return cure == Cure::none ? Tree() : name_of(cure); }

}  // namespace

const GpuHealth* Health::find_gpu(std::string_view address) const {
  const auto found = std::ranges::find(gpus, address, &GpuHealth::address);
  return found != gpus.end() ? &*found : nullptr;
}

std::string Health::unchecked_areas() const {
  Strings areas;
  for (const Gap& gap : unchecked) add_once(areas, gap.area);
  return join(areas);
}

std::string find_brief_silence(const Snapshot& snapshot, Seconds least_silence) {
  std::string brief;
  for (const DriverFault& fault : snapshot.driver.faults()) {
    const bool has_lasted =
        fault.kind == FaultKind::hung && fault.silent_seconds >= whole_seconds(to_duration(least_silence));
    if (has_lasted || fault.unkillable || fault.kind == FaultKind::crashed || fault.is_error(nvml::kTimeout))
      return {};
    if (fault.is_silence() && brief.empty()) brief = describe(fault);
  }
  return brief;
}

Health assess(const Snapshot& snapshot, const Report& report, Seconds least_silence) {
  Health health;
  std::ranges::copy_if(report.unchecked, std::back_inserter(health.unchecked),
                       [](const Gap& gap) { return layer_of(gap) <= Layer::driver; });
  const std::string brief_silence = find_brief_silence(snapshot, least_silence);
  const bool was_examined = saw_the_gpus(snapshot, report.unchecked);
  health.unknown_reason =
      was_examined || !brief_silence.empty() ? brief_silence : why_unexamined(snapshot, health.unchecked);

  const std::vector<GpuRecord> records = own_gpu_records(snapshot);
  for (const Finding& finding : report.unranked) {
    const Effect& effect = finding.effect;
    health.needs_devices_closed |= finding.severity != Severity::info && effect.impact != Impact::network &&
                                   (effect.cure == Cure::reset || effect.cure == Cure::reboot);
    if (makes_node_unfit(finding.severity, effect.impact) && (!effect.is_silence || brief_silence.empty()))
      health.faults.push_back(fault_of(snapshot, finding, records));
  }

  // Most hardware faults show only in the kernel log, and the policy decides what counts as a fault.
  const bool can_pass = was_examined && !snapshot.kernel_log.is_unreadable() && snapshot.policy.error.empty();
  // A node that was drained for a port must not return while its ports cannot be judged.
  const bool saw_ports = std::ranges::count(report.unchecked, "network", &Gap::area) == 0 &&
                         !snapshot.port_history.is_unreadable();
  bool all_fit = can_pass && brief_silence.empty() && saw_ports;
  for (const GpuRecord& record : records) {
    GpuHealth& gpu = health.gpus.emplace_back(judge_gpu(record, health.faults));
    if (gpu.is_usable() && can_pass) gpu.state = Fitness::fit;
    all_fit = all_fit && (gpu.state == Fitness::fit || record.is_set_aside() || was_left_out(record));
  }
  health.node = all_fit ? Fitness::fit : Fitness::unknown;
  for (const Fault& fault : health.faults) {
    if (std::exchange(health.node, Fitness::unfit) != Fitness::unfit) health.cause = fault.cause;
    if (fault.cause == health.cause) health.cure = std::max(health.cure, fault.effect.cure);
  }
  return health;
}

const Finding& finding_of(const Fault& fault, const Report& report) {
  return *std::ranges::find(report.findings, fault.cause, &Finding::id);
}

Tree health_to_json(const Health& health) {
  Tree gpus = Tree::List();
  for (const GpuHealth& gpu : health.gpus)
    gpus.push(Tree::object({{"address", gpu.address},
                            {"state", name_of(gpu.state)},
                            {"cause", Tree::text_or_null(gpu.cause)},
                            {"cure", cure_to_json(gpu.cure)}}));
  return Tree::object({{"node", name_of(health.node)},
                       {"cause", Tree::text_or_null(health.cause)},
                       {"cure", cure_to_json(health.cure)},
                       {"unknown_reason", Tree::text_or_null(health.unknown_reason)},
                       {"gpus", gpus}});
}

}  // namespace gpunode
