#pragma once

#include <string>

#include "base/clock.h"
#include "driver/discovery.h"

// Resets and reboots. Each returns in bounded time, and fails with ETIMEDOUT if its result is not known.
namespace gpunode {

// The driver's own nvidia-smi, as a path of the node. NVML has no public call for a reset.
[[nodiscard]] Result<std::string> find_nvidia_smi(const Host& host, const DriverFiles& driver);

// `gpus` are UUIDs or PCI addresses. It fails with EBUSY if the driver says that one is in use.
[[nodiscard]] Result<void> reset_gpus(const Host& host, const std::string& root, const DriverFiles& driver,
                                      const Strings& gpus, Seconds timeout);

// Asks the node's systemd for an orderly reboot.
[[nodiscard]] Result<void> reboot_by_systemd(const Host& host);
// Runs a program of the operator's, without arguments.
[[nodiscard]] Result<void> reboot_by_program(const std::string& program);

}  // namespace gpunode
