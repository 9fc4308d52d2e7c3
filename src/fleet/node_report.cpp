#include "fleet/node_report.h"

#include "diagnose/report_json.h"
#include "fleet/inventory.h"
#include "health/health.h"

namespace gpunode {

Tree node_report_json(const Report& report, const Snapshot& snapshot) {
  Tree document = report_to_json(report);
  document.append("health", health_to_json(assess(snapshot, report)));
  document.append("inventory", inventory_to_json(inventory_of(snapshot)));
  return document;
}

}  // namespace gpunode
