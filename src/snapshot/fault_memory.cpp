#include "snapshot/fault_memory.h"

#include <algorithm>

#include "base/codec.h"
#include "base/documents.h"
#include "host/system.h"
#include "host/write.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr std::string_view kFaultMemorySchema = "gpunode.faults/1";
constexpr size_t kMostRememberedEvents = 1024;
// NVML's event and the log's line of one Xid can be this many seconds apart.
constexpr int64_t kSameMomentSeconds = 5;

struct FaultMemory {
  std::string schema{kFaultMemorySchema};
  std::string boot, driver_load;
  KernelLog events;
  GPUNODE_FIELDS(schema, boot, driver_load, events)
};

FaultMemory empty_memory(const Host& host) {
  FaultMemory memory{.boot = read_boot_id(host)};
  // Setting the clock changes the time of the boot, so that serves only where there is no id.
  if (memory.boot.empty()) memory.boot = std::to_string(read_system(host).boot_time);
  // sysfs gives a module's directory a new inode at each load.
  memory.driver_load = std::to_string(host.stat("/sys/module/nvidia").value_or(FileInfo()).inode);
  return memory;
}

}  // namespace

bool merge_events(const KernelLog& events, KernelLog& log) {
  bool has_changed = false;
  for (const KernelEvent& event : events) {
    const auto is_same = [&](const KernelEvent& one) { return one.is_like(event); };
    // Each Xid 154 states a new recovery action, so no earlier one stands in for it.
    const int64_t leeway = event.code == kRecoveryXid ? 0 : kSameMomentSeconds;
    const auto stands_for_it = [&](const KernelEvent& one) {
      return is_same(one) && !one.unverified && one.since_boot.value_or(0) + leeway >= event.since_boot;
    };
    if (std::ranges::any_of(log, stands_for_it)) continue;
    std::erase_if(log, is_same);
    const auto later =
        std::ranges::find_if(log, [&](const KernelEvent& one) { return one.since_boot > event.since_boot; });
    log.insert(later, event)->remembered = true;
    has_changed = true;
  }
  if (!has_changed) return false;
  for (int64_t line = 0; KernelEvent & one : log) one.line = ++line;
  return true;
}

KernelLog recall_faults(const Host& host) {
  FaultMemory stored;
  const Result<void> read =
      host.read(kFaultMemoryPath).and_then(parse_json).and_then([&](const Tree& document) {
        return decode(document, stored);
      });
  if (!read || stored.schema != kFaultMemorySchema) return {};
  const FaultMemory now = empty_memory(host);
  return stored.boot == now.boot && stored.driver_load == now.driver_load ? stored.events : KernelLog();
}

Result<void> remember_faults(const Host& host, const KernelLog& events) {
  if (events.empty()) return {};
  FaultMemory memory = empty_memory(host);
  memory.events = recall_faults(host);
  if (!merge_events(events, memory.events)) return {};
  memory.events.resize(std::min(memory.events.size(), kMostRememberedEvents));
  return replace_file(host, std::string(kFaultMemoryPath), to_json(encode(memory)) + "\n");
}

Result<void> forget_faults(const Host& host) { return remove_entry(host, std::string(kFaultMemoryPath)); }

}  // namespace gpunode
