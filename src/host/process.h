#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// Readers of /proc/PID. A process can vanish between any two of them.
namespace gpunode {

using Environment = std::map<std::string, std::string>;

struct Process {
  int pid = 0;  // the process's, even if a thread's id was asked for
  int parent = 0;
  std::optional<int> inner_pid;  // its PID in its own namespace, if that is nested in this /proc's
  std::string name;              // the program, without directory or arguments
  uint32_t uid = 0;
  std::vector<uint32_t> groups;  // including the primary group
  uint64_t capabilities = 0;     // effective
  int64_t start_ticks = 0;       // since boot; with the PID, it identifies the process
  std::string cgroup;            // the path that names its container, job or unit
  GPUNODE_FIELDS(pid, parent, inner_pid, name, uid, groups, capabilities, start_ticks, cgroup)

  [[nodiscard]] int64_t started(int64_t boot_time) const { return boot_time + start_ticks / 100; }
  [[nodiscard]] bool can(unsigned capability) const { return (capabilities >> capability & 1U) != 0; }
};

struct Mount {
  std::string target, type, options;
};

[[nodiscard]] Result<std::vector<int>> list_pids(const Host& host);
// The PID that /proc/self has under this root.
std::optional<int> own_pid(const Host& host);
[[nodiscard]] Result<Process> read_process(const Host& host, int pid);
// False once the process has ended, even if another has its PID.
bool still_runs(const Host& host, const Process& process);
std::vector<int> children_of(const Host& host, int pid);

// These two take a lock of the process and can block. They hold secrets: never store them whole.
Strings read_arguments(const Host& host, int pid);
[[nodiscard]] Result<Environment> read_environment(const Host& host, int pid);
Environment to_environment(const Strings& assignments);
std::string value_or_empty(const Environment& environment, const std::string& name);
// The value of "--name value" or "--name=value" for any of `names`; the last one wins.
std::string option_value(const Strings& arguments, const Strings& names);

[[nodiscard]] Result<std::vector<Mount>> read_mounts(const Host& host, int pid);
// The soft limit in bytes; nothing if it is unlimited.
[[nodiscard]] Result<std::optional<uint64_t>> read_memlock_limit(const Host& host, int pid);
// Whether the process has any NVIDIA device open.
[[nodiscard]] Result<bool> holds_nvidia_device(const Host& host, int pid);
// The distinct files that it has mapped. This takes a lock of the process too.
Strings read_mapped_files(const Host& host, int pid);
// The process's path in the v1 hierarchy of `controller`; in the v2 hierarchy for "".
std::optional<std::string> cgroup_path(std::string_view cgroup_file, std::string_view controller);

}  // namespace gpunode
