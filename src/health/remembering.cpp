#include "health/remembering.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "base/debug.h"
#include "base/worker.h"
#include "diagnose/usage.h"
#include "host/boot.h"
#include "knowledge/xids.h"
#include "snapshot/fault_memory.h"
#include "snapshot/gpu_record.h"
#include "snapshot/port_history.h"

namespace gpunode {
namespace {

void add_tenants(const Snapshot& snapshot, std::vector<GpuTenant>& tenants) {
  for (const GpuUse& use : find_usage(snapshot)) {
    for (const ProcessUse& process : use.processes) {
      if (process.user == nullptr || process.user->owner.label().empty()) continue;
      const Process& running = process.user->process;
      tenants.push_back({use.gpu->address, process.user->owner.label(),
                         running.started(snapshot.system->boot_time), running.pid});
    }
  }
  // A fault often ends the process, and its pod stays. NVML may no longer know the GPU's UUID.
  for (const GpuRecord& record : gpu_records(snapshot)) {
    for (const ExaminedContainer& examined : *snapshot.containers) {
      const Container& one = examined.container;
      const std::optional<int64_t> since =
          one.sandbox_started || !one.pid ? one.sandbox_started : one.started;
      if (since &&
          std::ranges::any_of(one.allocated, [&](const std::string& id) { return names_gpu(id, record); }))
        tenants.push_back({.gpu = record.address, .owner = one.owner.label(), .since = *since});
    }
  }
}

// Many leave no message in the kernel's log.
void add_faults(const Health& health, HistoryEvents& events) {
  for (const Fault& fault : health.faults) {
    const CatalogEntry* entry = find_entry(fault.cause);
    // A repair has events of its own.
    if (entry == nullptr || fault.cause == kRepairUnfinished) continue;
    const bool is_the_cards = fault.layer == Layer::hardware && !fault.is_node_wide;
    for (const std::string& gpu : fault.is_node_wide || fault.gpus.empty() ? Strings{""} : fault.gpus)
      events.push_back({.id = fault.cause,
                        .kind = is_the_cards ? HistoryKind::fault : HistoryKind::node,
                        .gpu = gpu,
                        .text = entry->title});
  }
}

KernelLog save_faults(const std::string& root, KernelLog events) {
  if (events.empty()) return events;
  const Result<void> saved =
      Host::open(root).and_then([&](const Host& host) { return remember_faults(host, events); });
  if (saved) return {};
  debug("faults are not remembered on the node: " + saved.error().message);
  return events;
}

void save_ports(const std::string& root, const Snapshot& snapshot) {
  if (snapshot.port_history->empty()) return;
  const Result<void> saved = Host::open(root).and_then([&](const Host& host) {
    return remember_ports(host, boot_key(*snapshot.system), *snapshot.port_history);
  });
  if (!saved) debug("the ports are not remembered on the node: " + saved.error().message);
}

}  // namespace

HistoryEvents cards_seen_in(const Snapshot& snapshot) {
  HistoryEvents cards;
  for (const GpuRecord& gpu : own_gpu_records(snapshot)) {
    if (gpu.uuid.empty() || gpu.address.empty()) continue;
    cards.push_back({.id = std::string(kCardSeen),
                     .kind = HistoryKind::card,
                     .gpu = gpu.address,
                     .serial = gpu.nvml != nullptr ? gpu.nvml->serial : "",
                     .uuid = gpu.uuid});
  }
  return cards;
}

void add_to_history(const std::string& root, const HistoryNote& note) {
  if (::geteuid() != 0) return;
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(3);
  const Ending ending =
      run_worker({.job = kHistoryNoteJob, .root = root, .deadline = [&] { return deadline; }},
                 encode(note, Defaults::left_out), [](const Tree& /*reply*/) { return Result<void>(); });
  if (!ending.is_finished()) debug("the history is not recorded: " + describe(ending));
}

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

KernelLog remember_on_node(const std::string& root, const Snapshot& snapshot, const Health& health,
                           std::vector<GpuTenant> former_tenants) {
  save_ports(root, snapshot);
  KernelLog unsaved = save_faults(root, events_to_remember(snapshot, health));
  HistoryNote note{.events = cards_seen_in(snapshot), .tenants = std::move(former_tenants)};
  add_faults(health, note.events);
  add_tenants(snapshot, note.tenants);
  // A container's own files end with it, and a machine without GPUs has nothing to tell.
  if (!note.events.empty() && !is_inside_container(*snapshot.system, *snapshot.engines) &&
      health.cause != "no-gpu")
    add_to_history(root, note);
  return unsaved;
}

}  // namespace gpunode
