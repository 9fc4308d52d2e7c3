#pragma once

#include "host/kernel_log.h"

// A log entry can rotate out while the GPU is still faulty. So whatever acts on a fault copies its kernel
// messages to one file, and every later scan reads them from there, until a reboot or a reload of the driver.
namespace gpunode {

constexpr std::string_view kFaultMemoryPath = "/run/gpunode/faults.json";

// Empty if the file is missing, damaged, or from another boot or load of the driver.
KernelLog recall_faults(const Host& host);
// Adds to the file. It writes only if the events hold something new.
[[nodiscard]] Result<void> remember_faults(const Host& host, const KernelLog& events);
[[nodiscard]] Result<void> forget_faults(const Host& host);

// Adds the events that `log` lacks, each at its place in time, and renumbers the lines. Returns whether it
// did.
bool merge_events(const KernelLog& events, KernelLog& log);

}  // namespace gpunode
