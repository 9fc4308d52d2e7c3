#include "snapshot/fault_memory.h"

#include <algorithm>
#include <functional>

#include "base/codec.h"
#include "base/documents.h"
#include "host/boot.h"
#include "host/locks.h"
#include "host/write.h"
#include "knowledge/xids.h"

namespace gpunode {
namespace {

constexpr size_t kMostRememberedEvents = 1024;
// NVML's event and the log's line of one Xid can be this many seconds apart.
constexpr int64_t kSameMomentSeconds = 5;

FaultMemory empty_memory(const Host& host) {
  FaultMemory memory{.boot = read_boot_id(host)};
  if (memory.boot.empty()) memory.boot = boot_key(read_system(host));
  // sysfs gives a module's directory a new inode at each load.
  memory.driver_load = std::to_string(host.stat("/sys/module/nvidia").value_or(FileInfo()).inode);
  return memory;
}

// `change` returns whether it changed anything.
Result<void> change_memory(const Host& host, const std::function<bool(FaultMemory&)>& change) {
  // Without the lock, a scan could undo what a repair has just written. It is no reason to lose a fault.
  const Result<UniqueFd> lock = open_state_lock(host, "faults.lock");
  if (lock) std::ignore = lock_until(*lock, Clock::now() + std::chrono::seconds(1));
  FaultMemory memory = recall_faults(host);
  if (memory.boot.empty()) memory = empty_memory(host);
  if (!change(memory)) return {};
  for (KernelLog* log : {&memory.events, &memory.cured})
    log->resize(std::min(log->size(), kMostRememberedEvents));
  return replace_file(host, std::string(kFaultMemoryPath), to_json(encode(memory)) + "\n");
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

FaultMemory recall_faults(const Host& host) {
  FaultMemory stored;
  const Result<void> read =
      host.read(kFaultMemoryPath).and_then(parse_json).and_then([&](const Tree& document) {
        return decode(document, stored);
      });
  if (!read) return {};
  const FaultMemory now = empty_memory(host);
  const bool is_current =
      stored.schema == now.schema && stored.boot == now.boot && stored.driver_load == now.driver_load;
  return is_current ? stored : FaultMemory();
}

Result<void> remember_faults(const Host& host, const KernelLog& events) {
  if (events.empty()) return {};
  return change_memory(host, [&](FaultMemory& memory) {
    KernelLog standing = events;
    std::erase_if(standing, [&](const KernelEvent& one) { return is_cured(one, memory.cured); });
    return merge_events(standing, memory.events);
  });
}

Result<void> mark_faults_cured(const Host& host, const KernelLog& events) {
  if (events.empty()) return {};
  return change_memory(host, [&](FaultMemory& memory) {
    std::erase_if(memory.cured, [&](const KernelEvent& one) { return is_cured(one, events); });
    memory.cured.insert(memory.cured.begin(), events.begin(), events.end());
    std::erase_if(memory.events, [&](const KernelEvent& one) { return is_cured(one, events); });
    return true;
  });
}

bool is_cured(const KernelEvent& event, const KernelLog& cured) {
  // The log's clock counts seconds, so within the same one only the count shows a repeat.
  return std::ranges::any_of(cured, [&](const KernelEvent& one) {
    return one.is_like(event) &&
           std::pair(event.since_boot, event.count) <= std::pair(one.since_boot, one.count);
  });
}

}  // namespace gpunode
