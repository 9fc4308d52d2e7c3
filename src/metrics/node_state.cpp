#include "metrics/node_state.h"

#include <algorithm>
#include <array>

#include "diagnose/node.h"
#include "driver/nvml_api.h"

namespace gpunode {

void NodeState::fail(const Outage& why) {
  outage = why;
  for (GpuState& gpu : gpus) gpu.fail(why);
}

GpuIdentity NodeState::identity_of(unsigned gpu) const {
  const GpuIdentity& own = gpus.at(gpu).identity;
  return own.uuid.empty() && diagnosis->gpus.size() == gpus.size() ? diagnosis->gpus[gpu] : own;
}

const ActiveFinding* NodeState::error_of(const std::string& address) const {
  const auto found = std::ranges::find_if(diagnosis->findings, [&](const ActiveFinding& finding) {
    return finding.severity == "error" && has(finding.subjects, address);
  });
  return found != diagnosis->findings.end() ? &*found : nullptr;
}

bool NodeState::needs_recovery() const {
  constexpr auto kCuredByReset = std::to_array<std::string_view>(
      {"gpu-fell-off-bus", "gpu-init-failed", "gpu-memory-ecc-fault", "gpu-reset-pending", "gpu-xid-fault",
       "nvlink-down", "gsp-firmware-failure", "driver-hung", "driver-version-mismatch"});
  return std::ranges::any_of(diagnosis->findings, [&](const ActiveFinding& finding) {
    return std::ranges::count(kCuredByReset, finding.id) > 0;
  });
}

std::string NodeState::symptoms_of_driver() const {
  std::string all = driver_version + (outage ? outage->reason : "");
  for (const GpuState& gpu : gpus) {
    all += gpu.outage ? gpu.outage->reason : ",";
    if (!gpu.reading) continue;
    for (const MigInstance& instance : *gpu.reading->gpu.mig_instances) all += instance.uuid;
  }
  return all;
}

Outage outage_of(const DriverFault& fault) {
  Outage outage{.reason = fault.kind, .detail = describe(fault)};
  if (fault.is_error(nvml::kGpuIsLost)) outage.reason = "lost";
  if (fault.is_error(nvml::kResetRequired)) outage.reason = "reset-required";
  return outage;
}

}  // namespace gpunode
