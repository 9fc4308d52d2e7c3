#include "metrics/node_state.h"

#include <algorithm>
#include <array>

#include "driver/nvml_api.h"

namespace gpunode {

// A single call may fail on a healthy GPU, or for lack of permission. Many unexplained failures mean that the
// GPU is at fault.
bool GpuState::is_failing() const {
  constexpr size_t kFewestFailures = 4;
  return reading && reading->gpu.count_unexplained_failures() >= kFewestFailures;
}

void NodeState::fail(const Outage& why) {
  outage = why;
  for (GpuState& gpu : gpus) gpu.fail(why);
}

void NodeState::note_worker_failure(const std::string& how) {
  if (how.empty()) return;
  ++worker_failures;
  last_worker_failure = how;
}

bool NodeState::has_nothing_of(const DeviceChoice& devices) const {
  const std::vector<unsigned> left_out = devices.left_out(static_cast<unsigned>(gpus.size()));
  for (unsigned gpu = 0; gpu < gpus.size(); ++gpu) {
    if (std::ranges::count(left_out, gpu) > 0) continue;
    const std::optional<GpuReading>& reading = gpus[gpu].reading;
    if (!reading || devices.has_gpu(gpu, !reading->instances.empty())) return false;
    for (unsigned at = 0; at < reading->instances.size(); ++at) {
      if (devices.has_instance(gpu, at)) return false;
    }
  }
  return !gpus.empty();
}

GpuIdentity NodeState::identity_of(unsigned gpu) const {
  const GpuIdentity& own = gpus.at(gpu).identity;
  return own.uuid.empty() && diagnosis->gpus.size() == gpus.size() ? diagnosis->gpus[gpu] : own;
}

std::string NodeState::cause_of_unfitness(const std::string& address) const {
  const GpuHealth* gpu = diagnosis->health.find_gpu(address);
  return gpu != nullptr ? gpu->cause : "";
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
  Outage outage{.reason = std::string(name_of(fault.kind)), .detail = describe(fault)};
  if (fault.is_error(nvml::kGpuIsLost)) outage.reason = "lost";
  if (fault.is_error(nvml::kResetRequired)) outage.reason = "reset-required";
  return outage;
}

}  // namespace gpunode
