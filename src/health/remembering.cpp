#include "health/remembering.h"

#include <algorithm>

#include "base/debug.h"
#include "knowledge/xids.h"
#include "snapshot/fault_memory.h"

namespace gpunode {

KernelLog events_to_remember(const Snapshot& snapshot, const Health& health) {
  const KernelLog& known = snapshot.remembered_faults;
  const bool has_hardware_fault =
      std::ranges::any_of(health.faults, [](const Fault& fault) { return fault.layer <= Layer::kernel; });
  const auto is_needed = [&](const KernelEvent& event) {
    if (event.unverified || !event.is_fault()) return false;
    if (event.code == kRecoveryXid && std::ranges::count(known, event.gpu, &KernelEvent::gpu) > 0)
      return true;
    // What is not listed is an NVSwitch, or a GPU that has left the bus.
    const GpuHealth* gpu = health.find_gpu(event.gpu);
    return has_hardware_fault && (gpu == nullptr || gpu->state == Fitness::unfit);
  };
  KernelLog events = standing_events(snapshot);
  if (known.empty() && std::ranges::none_of(events, is_needed)) return {};
  std::erase_if(events, [&](const KernelEvent& event) {
    return event.kind != EventKind::driver_loaded && !is_needed(event);
  });
  return events;
}

KernelLog remember_on_node(const std::string& root, const Snapshot& snapshot, const Health& health) {
  KernelLog events = events_to_remember(snapshot, health);
  if (events.empty()) return events;
  const Result<void> saved =
      Host::open(root).and_then([&](const Host& host) { return remember_faults(host, events); });
  if (saved) return {};
  debug("faults are not remembered on the node: " + saved.error().message);
  return events;
}

}  // namespace gpunode
