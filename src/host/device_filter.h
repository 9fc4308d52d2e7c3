#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "host/device_nodes.h"

// What a process's cgroup lets it open, read from outside without opening any device.
namespace gpunode {

// The paths of those `nodes` that the process may not open for reading and writing.
[[nodiscard]] Result<Strings> find_denied_devices(const Host& host, int pid, const DeviceNodes& nodes);

// cgroup v1: the text of devices.list.
bool device_list_allows(std::string_view list, const DeviceNode& node);
// cgroup v2: interprets the instructions that runc, crun and systemd use. Returns nothing for any other.
std::optional<bool> device_program_allows(std::span<const bpf_insn> program, const DeviceNode& node);

}  // namespace gpunode
