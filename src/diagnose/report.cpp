#include "diagnose/report.h"

#include <algorithm>

#include "diagnose/advice.h"
#include "diagnose/chains.h"
#include "diagnose/coverage.h"
#include "diagnose/focus.h"
#include "diagnose/network.h"
#include "diagnose/rules.h"

namespace gpunode {
namespace {

bool has_gap(const Gaps& gaps, std::string_view area) {
  return std::ranges::count(gaps, area, &Gap::area) > 0;
}

Verdict judge(const Node& node, const Report& report) {
  const Severity gravest = report.findings.empty() ? Severity::info : report.findings.front().severity;
  if (gravest == Severity::error) return Verdict::broken;
  const bool has_focus = node->target.is_named() || node.inside();
  const bool focus_seen = !node->containers->empty() && !has_gap(report.unchecked, "target") &&
                          !has_gap(report.unchecked, "container");
  if (node->network.is_unreadable()) return Verdict::unknown;
  if (!saw_the_gpus(*node, report.unchecked) || (has_focus && !focus_seen)) return Verdict::unknown;
  const auto is_python_flag = [](const Workload& one) { return one.is_named && !one.pid; };
  if (std::ranges::any_of(*node->workloads, is_python_flag) && !saw_python(*node)) return Verdict::unknown;
  return gravest == Severity::warning ? Verdict::degraded : Verdict::healthy;
}

// Whether the layer's rules had anything to look at.
bool was_examined(const Node& node, Layer layer) {
  switch (layer) {
    case Layer::hardware:
      return true;
    case Layer::kernel:
      return node.may_have_gpus() && (node->module->loaded || node->system->wsl);
    case Layer::driver:
      return node->driver.answered();
    case Layer::runtime:
      return node.may_have_gpus() && !node.inside() && (!node->engines->empty() || node->slurm.known());
    case Layer::network:
      return !node.ports().empty();
    case Layer::container:
      return std::ranges::any_of(*node->containers,
                                 [](const ExaminedContainer& one) { return one.view.known(); });
    case Layer::workload:
      if (saw_python(*node)) return true;
      break;
  }
  return std::ranges::any_of(*node->containers, [](const ExaminedContainer& one) {
    return one.view.known() && is_injected(*one.view);
  });
}

LayerState state_of(const Node& node, const Report& report, Layer layer) {
  bool follows_from_earlier = false;
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::info) continue;
    if (finding.layer == layer)
      return finding.severity == Severity::error ? LayerState::error : LayerState::warning;
    follows_from_earlier |= std::ranges::any_of(
        finding.explains, [&](const std::string& id) { return find_entry(id)->layer == layer; });
  }
  if (follows_from_earlier || (layer == Layer::runtime && node.inside())) return LayerState::not_examined;
  // Without NVML or the kernel's log, the hardware's health has not been seen either.
  const bool has_gaps = std::ranges::any_of(report.unchecked, [&](const Gap& gap) {
    return layer_of(gap) == layer || (layer == Layer::hardware && gap.area == "kernel-log");
  });
  if (has_gaps || (layer == Layer::hardware && !node->driver.answered())) return LayerState::unchecked;
  return was_examined(node, layer) ? LayerState::fine : LayerState::not_examined;
}

}  // namespace

bool saw_the_gpus(const Snapshot& snapshot, const Gaps& unchecked) {
  const DriverState& driver = snapshot.driver;
  const bool was_cut_short =
      !snapshot.lost_workers.empty() ||
      std::ranges::count(driver.faults(), FaultKind::unfinished, &DriverFault::kind) > 0;
  return driver.answered() && std::ranges::any_of(driver.gpus, [](const Gpu& gpu) { return !gpu.fault; }) &&
         !was_cut_short && !has_gap(unchecked, "fabric");
}

Report diagnose(const Snapshot& snapshot) {
  const Node node(snapshot);
  Findings findings;
  note_gaps(node, findings);
  for (const auto rules : kRules) rules(node, findings);
  Report report{.node = snapshot.system->hostname,
                .unranked = findings.finish(snapshot.policy),
                .unchecked = condense(findings.gaps())};
  report.findings = rank(report.unranked);
  for (Finding& finding : report.findings) fit_advice_to_node(node, finding);
  report.verdict = judge(node, report);
  for (size_t at = 0; at < kLayerCount; ++at)
    report.layers.at(at) = state_of(node, report, static_cast<Layer>(at));
  report.kind = node.kind();
  report.chains = trace_chains(node, report.unranked);
  report.network = summarize_network(node);
  focus_on_target(node, report);
  return report;
}

}  // namespace gpunode
