#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "health/health.h"
#include "host/history_record.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// A pod or a job that has had a GPU from `since` until now.
struct GpuTenant {
  std::string gpu, owner;
  int64_t since = 0;  // Unix seconds
  std::optional<int> pid;
  GPUNODE_FIELDS(gpu, owner, since, pid)
};

// What a scan or a test adds to the node's history. The worker fills in the times, and adds the kernel log.
struct HistoryNote {
  HistoryEvents events;
  std::vector<GpuTenant> tenants;
  GPUNODE_FIELDS(events, tenants)
};
constexpr std::string_view kHistoryNoteJob = "history-note";

// An event for each GPU whose UUID is known, in the order of `gpunode gpus`.
HistoryEvents cards_seen_in(const Snapshot& snapshot);
// Only root keeps a record. A failure shows under --debug and stops nothing, and a disk that hangs costs 2 s.
void add_to_history(const std::string& root, const HistoryNote& note);

// The kernel messages that make a GPU unfit, for remember_faults(). With them come the messages that end a
// fault that is already remembered: a GPU's recovery, and a new load of the driver.
KernelLog events_to_remember(const Snapshot& snapshot, const Health& health);

// Remembers them on the node, and adds to its history. Returns those that could not be saved, for a daemon to
// pass to its next scan. `former_tenants` have just ended, so the snapshot does not show them.
KernelLog remember_on_node(const std::string& root, const Snapshot& snapshot, const Health& health,
                           std::vector<GpuTenant> former_tenants = {});

}  // namespace gpunode
