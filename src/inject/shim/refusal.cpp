#include "inject/shim/refusal.h"

#include <algorithm>
#include <chrono>
#include <string_view>
#include <vector>

#include "base/format.h"
#include "health/health.h"
#include "snapshot/collect.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kDiagnosisTimeout{10};

std::string as_finding(std::string_view id, std::string_view summary, const std::vector<FixStep>& fix) {
  std::string line = fmt::format("error[{}]: {}. Fix:", id, summary);
  for (const FixStep& step : fix)
    line += " " + step.text + (step.command.empty() ? "" : fmt::format(" (`{}`)", step.command));
  return line;
}

}  // namespace

std::string explain_refusal(const Refusal& refusal, const ShimSettings& settings) {
  if (const CatalogEntry* entry = find_entry(refusal.finding))
    return as_finding(entry->id, refusal.reason, refusal.fix.empty() ? entry->fix : refusal.fix);
  if (!refusal.blames_node) return refusal.reason;
  const Snapshot snapshot =
      collect({.driver_root = settings.driver_root.value_or(""), .timeout = kDiagnosisTimeout});
  const Report report = diagnose(snapshot);
  const Health health = assess(snapshot, report);
  // The runtime has called the shim, so its configuration is not the cause.
  const auto fault = std::ranges::find_if(health.faults, [](const Fault& one) {
    return (one.layer <= Layer::driver && one.effect.impact != Impact::network) ||
           one.effect.cure == Cure::write_cdi_spec;
  });
  if (fault == health.faults.end()) {
    const std::string unchecked =
        health.unchecked.empty() ? "" : fmt::format(" Not checked: {}.", health.unchecked_areas());
    return fmt::format("{}. `gpunode doctor` examines the node.{}", refusal.reason, unchecked);
  }
  const Finding& cause = finding_of(*fault, report);
  return as_finding(cause.id, fmt::format("{} ({})", cause.summary, refusal.reason), cause.fix);
}

}  // namespace gpunode
