#include "repair/mig_layouts.h"

#include <algorithm>

#include "host/boot.h"
#include "mig/apply.h"

namespace gpunode {

Strings gpus_awaiting_layout(const Snapshot& snapshot) {
  const MigRecord& record = *snapshot.mig_record;
  Strings gpus;
  for (const Gpu& gpu : snapshot.driver.gpus) {
    const auto has_wiped_it = [&](const Incident& incident) {
      if (!incident.is_open()) return false;
      if (incident.boot != boot_key(*snapshot.system)) return true;
      return incident.stage == IncidentStage::untested &&
             (incident.gpu.empty() || incident.gpu == gpu.address);
    };
    const auto layout = record.gpus.find(gpu.address);
    if (!gpu.fault && layout != record.gpus.end() && !has_layout(gpu, layout->second) &&
        std::ranges::any_of(*snapshot.incidents, has_wiped_it))
      gpus.push_back(gpu.address);
  }
  return gpus;
}

Result<void> restore_mig_layouts(const Host& host, const RepairRequest& request, const Strings& gpus,
                                 bool has_lock) {
  MigRecord record = read_mig_record(host).value_or(MigRecord());
  std::erase_if(record.gpus, [&](const auto& one) { return !has(gpus, one.first); });
  if (record.gpus.empty()) return {};
  request.on_progress("Restore the MIG layout.");
  const Result<MigOutcome> outcome = apply_layout(host, {.root = request.root,
                                                         .driver_root = request.driver_root,
                                                         .layout = recorded_layout(record),
                                                         .is_restoring = true,
                                                         .has_lock = has_lock,
                                                         .warn = request.on_progress});
  if (outcome && outcome->status() <= MigStatus::changed) return {};
  return fail("the MIG layout could not be restored: " +
              (outcome ? outcome->reason() : outcome.error().message));
}

}  // namespace gpunode
