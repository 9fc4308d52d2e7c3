#include "inject/prestart/device_grant.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstddef>

#include "base/file.h"
#include "base/format.h"
#include "host/device_cgroup.h"
#include "host/device_filter.h"

namespace gpunode {
namespace {

Result<void> allow_by_list(const Host& host, const std::string& directory, const DeviceNodes& nodes) {
  const Result<UniqueFd> cgroup = host.open_directory(directory);
  if (!cgroup) return fail(cgroup.error());
  const std::string path = directory + "/devices.allow";
  const UniqueFd list(::openat(cgroup->get(), "devices.allow", O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  if (!list) return fail_errno(path);
  for (const DeviceNode& node : nodes) {
    const std::string rule = fmt::format("c {}:{} rwm", node.major_number, node.minor_number);
    if (Result<void> written = write_all(list.get(), path, rule); !written) return written;
  }
  return {};
}

// BPF code that allows `nodes`. For any other device it falls through to the code after it, with the context
// in r1 unchanged.
std::vector<bpf_insn> steps_that_allow(const DeviceNodes& nodes) {
  constexpr uint8_t kLoad = BPF_LDX | BPF_MEM | BPF_W;
  constexpr uint8_t kSkipUnless = BPF_JMP | BPF_JNE;
  std::vector<bpf_insn> steps = {
      {.code = kLoad, .dst_reg = 2, .src_reg = 1, .off = offsetof(bpf_cgroup_dev_ctx, access_type)},
      {.code = BPF_ALU | BPF_AND, .dst_reg = 2, .imm = 0xffff},  // the type, without the kind of access
      {.code = kLoad, .dst_reg = 3, .src_reg = 1, .off = offsetof(bpf_cgroup_dev_ctx, major)},
      {.code = kLoad, .dst_reg = 4, .src_reg = 1, .off = offsetof(bpf_cgroup_dev_ctx, minor)},
  };
  for (const DeviceNode& node : nodes) {
    steps.push_back({.code = kSkipUnless, .dst_reg = 2, .off = 4, .imm = BPF_DEVCG_DEV_CHAR});
    steps.push_back(
        {.code = kSkipUnless, .dst_reg = 3, .off = 3, .imm = static_cast<int>(node.major_number)});
    steps.push_back(
        {.code = kSkipUnless, .dst_reg = 4, .off = 2, .imm = static_cast<int>(node.minor_number)});
    steps.push_back({.code = BPF_ALU64 | BPF_MOV, .dst_reg = 0, .imm = 1});
    steps.push_back({.code = BPF_JMP | BPF_EXIT});
  }
  return steps;
}

// Every attached program must allow a device, so adding a program would not help. Each one is replaced.
Result<void> allow_by_programs(const Host& host, const std::string& directory, const DeviceNodes& nodes) {
  const Result<DevicePrograms> attached = read_device_programs(host, directory, ProgramScope::own);
  if (!attached) return fail(attached.error());
  // Before Linux 5.11, programs count as locked memory.
  const rlimit unlimited{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  ::setrlimit(RLIMIT_MEMLOCK, &unlimited);
  for (const DeviceProgram& old : attached->list) {
    std::vector<bpf_insn> steps = steps_that_allow(nodes);
    steps.insert(steps.end(), old.steps.begin(), old.steps.end());
    if (Result<void> replaced = replace_device_program(*attached, old, steps); !replaced) return replaced;
  }
  return {};
}

bool runs_in_user_namespace(const Host& host) {
  return !host.value("/proc/self/uid_map").ends_with(" 4294967295");
}

}  // namespace

bool is_real_root(const Host& host) { return ::geteuid() == 0 && !runs_in_user_namespace(host); }

Result<void> allow_devices(const Host& host, int pid, const DeviceNodes& nodes) {
  const Result<DeviceCgroup> cgroup = find_device_cgroup(host, pid);
  if (!cgroup) return fail(cgroup.error());
  Result<void> allowed = cgroup->is_v1 ? allow_by_list(host, cgroup->directory, nodes)
                                       : allow_by_programs(host, cgroup->directory, nodes);
  // A rootless engine cannot restrict devices either.
  if (!allowed && !(allowed.error().is_denial() && runs_in_user_namespace(host))) return allowed;
  const Strings denied = find_denied_devices(host, pid, nodes).value_or(Strings());
  if (denied.empty()) return {};
  return fail(fmt::format("{} or a cgroup above it still denies {}", cgroup->directory, join_some(denied)),
              EPERM);
}

}  // namespace gpunode
