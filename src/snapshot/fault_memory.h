#pragma once

#include "host/kernel_log.h"

// A log entry can rotate out while the GPU is still faulty. So whatever acts on a fault copies its kernel
// messages to one file, and every later scan reads them from there, until a reboot or a reload of the driver.
namespace gpunode {

constexpr std::string_view kFaultMemoryPath = "/run/gpunode/faults.json";

struct FaultMemory {
  std::string schema = "gpunode.faults/1";
  std::string boot, driver_load;
  KernelLog events;
  KernelLog cured;  // a reset leaves no message, so this says which of the log's faults it has ended
  GPUNODE_FIELDS(schema, boot, driver_load, events, cured)
};

// Empty if the file is missing, damaged, or from another boot or load of the driver.
FaultMemory recall_faults(const Host& host);
// Adds to the file. It writes only if the events hold something new.
[[nodiscard]] Result<void> remember_faults(const Host& host, const KernelLog& events);
// From now on, these events count only if they happen again.
[[nodiscard]] Result<void> mark_faults_cured(const Host& host, const KernelLog& events);

// Whether one of `cured` is this event, or a later one like it.
bool is_cured(const KernelEvent& event, const KernelLog& cured);

// Adds the events that `log` lacks, each at its place in time, and renumbers the lines. Returns whether it
// did.
bool merge_events(const KernelLog& events, KernelLog& log);

}  // namespace gpunode
