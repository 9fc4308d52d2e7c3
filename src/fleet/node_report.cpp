#include "fleet/node_report.h"

#include <algorithm>

#include "diagnose/report_json.h"
#include "fleet/inventory.h"
#include "health/health.h"
#include "history/history.h"

namespace gpunode {

std::optional<int64_t> last_logged(const Finding& finding, const Snapshot& snapshot) {
  const int64_t boot_time = snapshot.system->boot_time;
  std::optional<int64_t> latest;
  for (const KernelLog* log :
       {&*snapshot.kernel_log, &snapshot.remembered_faults, &snapshot.saved_log.faults}) {
    for (const KernelEvent& one : *log) {
      if (std::ranges::count(finding.evidence, one.text, &Evidence::observed) == 0) continue;
      const bool is_of_ring_buffer = one.source.empty() && one.since_boot && boot_time > 0;
      latest = std::max(latest,
                        is_of_ring_buffer && !one.time ? boot_time + one.since_boot.value_or(0) : one.time);
    }
  }
  return latest;
}

Tree node_report_json(const Report& report, const Snapshot& snapshot) {
  Tree document = report_to_json(report);
  Tree::List findings = document["findings"].items();
  for (size_t at = 0; at < std::min(findings.size(), report.findings.size()); ++at)
    findings[at].append("last_logged", time_to_json(last_logged(report.findings[at], snapshot)));
  document.at("findings") = std::move(findings);
  if (!snapshot.network.known() && !snapshot.port_history.known())
    document.at("network").at("ports") = Tree();
  document.append("health", health_to_json(assess(snapshot, report)));
  document.append("inventory", inventory_to_json(inventory_of(snapshot)));
  return document;
}

}  // namespace gpunode
