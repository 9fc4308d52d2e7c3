#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "host/host.h"

// The cgroup that decides which devices a process may open, and the BPF programs by which v2 decides it.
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
// `old` is one of the cgroup's own. At no moment is the cgroup without a filter.
[[nodiscard]] Result<void> replace_device_program(const DevicePrograms& attached, const DeviceProgram& old,
                                                  std::span<const bpf_insn> steps);

}  // namespace gpunode
