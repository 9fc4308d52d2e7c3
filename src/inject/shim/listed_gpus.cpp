#include "inject/shim/listed_gpus.h"

#include <algorithm>

#include "snapshot/fault_memory.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

constexpr std::chrono::seconds kTimeForProcfs{2};
constexpr int kFellOffBus = 79, kGspTimeout = 119, kGspError = 120;

// NVML leaves out a GPU that does not start, and numbers the others without it.
bool may_have_failed_gpu(const Host& host) {
  const auto is_failure = [](const KernelEvent& one) {
    if (one.kind == EventKind::xid)
      return one.code == kFellOffBus || one.code == kGspTimeout || one.code == kGspError;
    return !one.gpu.empty() && one.kind != EventKind::switch_xid && !is_of_adapter(one.kind);
  };
  const Result<KernelLog> log = read_kernel_log(host);
  return !log || std::ranges::any_of(*log, is_failure) || !recall_faults(host).events.empty();
}

}  // namespace

std::optional<DriverState> read_listed_gpus(const Host& host) {
  const System system = read_system(host);
  if (system.confined || system.system_container || system.user_namespace || system.wsl ||
      !host.glob("/proc/driver/nvidia/capabilities/gpu*/mig/gi*").empty() || may_have_failed_gpu(host))
    return std::nullopt;
  Snapshot snapshot;
  const Clock::time_point end = Clock::now() + kTimeForProcfs;
  if (!call_worker({.job = kProcJob, .deadline = [&] { return end; }}, JobRequest(), snapshot).is_finished())
    return std::nullopt;
  DriverState state{.not_asked = "", .version = snapshot.driver_proc->version};
  for (const ProcGpu& gpu : snapshot.driver_proc->gpus) {
    if (gpu.excluded) continue;
    if (gpu.uuid.empty() || !gpu.minor_number || gpu.model.empty() || gpu.model == "Unknown")
      return std::nullopt;
    // NVML numbers the GPUs in the order of the bus.
    state.gpus.push_back({.index = static_cast<unsigned>(state.gpus.size()),
                          .address = gpu.address,
                          .uuid = gpu.uuid,
                          .name = gpu.model,
                          .minor_number = gpu.minor_number});
  }
  state.count = state.gpus.size();
  return state.gpus.empty() ? std::nullopt : std::optional(state);
}

}  // namespace gpunode
