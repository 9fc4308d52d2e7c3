#include "burn_in/standing_faults.h"

#include <algorithm>

#include "base/format.h"
#include "base/interruption.h"
#include "checks/verdicts.h"
#include "health/health.h"
#include "snapshot/collect.h"

namespace gpunode {

void add_standing_faults(const CheckRequest& request, CheckReport& report) {
  if (report.records_read != Records::before_and_after || report.status != CheckStatus::passed ||
      is_interrupted(request.interruption))
    return;
  const Snapshot snapshot = collect({.root = request.root, .driver_root = request.driver_root});
  const Report diagnosis = diagnose(snapshot);
  for (const Fault& fault : assess(snapshot, diagnosis).faults) {
    // `repair` ends that one, and a burn-in may come first.
    if (fault.cause == kRepairUnfinished) continue;
    for (const CheckedGpu& gpu : report.gpus) {
      const auto is_known = [&](const CheckResult& one) {
        return one.test == "health" && one.gpus.front().address == gpu.address;
      };
      if (!has(fault.gpus, gpu.address) || std::ranges::any_of(report.results, is_known)) continue;
      report.results.push_back(
          {.test = "health",
           .gpus = {gpu},
           .status = CheckStatus::failed,
           .reason = fmt::format("{}: {}", fault.cause, finding_of(fault, diagnosis).summary)});
    }
  }
  conclude(report);
}

}  // namespace gpunode
