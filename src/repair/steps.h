#pragma once

#include <functional>
#include <string>

#include "repair/repair.h"

namespace gpunode {

// Makes the steps of a repair on the node, and keeps its incidents up to date. The caller holds the node's
// lock.
class RepairSteps {
 public:
  // `snapshot` is the node as it was planned for. `look` scans it again.
  RepairSteps(const Host& host, const RepairRequest& request, const Snapshot& snapshot,
              std::function<Snapshot()> look)
      : host_(&host), request_(&request), snapshot_(&snapshot), look_(std::move(look)) {}

  // These fail with EBUSY if the step could not be tried, and may be tried again later.
  [[nodiscard]] Result<void> reset(const GpuRepair& repair) const;
  // After a pass, `untested` says what could not be tested.
  [[nodiscard]] Result<void> test(const GpuRepair& repair, std::string& untested) const;
  [[nodiscard]] Result<void> reboot(const std::vector<GpuRepair>& repairs) const;

 private:
  // Opens the incidents that are missing.
  [[nodiscard]] Result<void> record(const GpuRepair& repair,
                                    const std::function<void(Incident&)>& change) const;
  [[nodiscard]] Result<void> record(const GpuRepair& repair, IncidentStage stage,
                                    const std::string& detail = "") const;
  [[nodiscard]] Result<void> reset_released(const GpuRepair& repair) const;
  [[nodiscard]] Result<void> restore_settings(const GpuRepair& repair) const;

  const Host* host_;
  const RepairRequest* request_;
  const Snapshot* snapshot_;
  std::function<Snapshot()> look_;
};

}  // namespace gpunode
