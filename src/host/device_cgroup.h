#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/host.h"

// The cgroup that controls which devices a process may open, and the BPF programs that do so in cgroup v2.
namespace gpunode {

struct DeviceCgroup {
  std::string directory;
  bool is_v1 = false;
};
[[nodiscard]] Result<DeviceCgroup> find_device_cgroup(const Host& host, int pid);

struct DeviceProgram {
  UniqueFd handle;
  std::vector<bpf_insn> steps;
};
struct DevicePrograms {
  UniqueFd cgroup;
  uint32_t attach_flags = 0;
  std::vector<DeviceProgram> list;
};
enum class ProgramScope : bool { own, with_ancestors };
[[nodiscard]] Result<DevicePrograms> read_device_programs(const Host& host, const std::string& directory,
                                                          ProgramScope scope);
// `old` must be attached to this cgroup itself. The cgroup is never left without a filter.
[[nodiscard]] Result<void> replace_device_program(const DevicePrograms& attached, const DeviceProgram& old,
                                                  std::span<const bpf_insn> steps);

}  // namespace gpunode
