#include "host/device_cgroup.h"

#include <sys/syscall.h>

#include <array>
#include <bit>

#include "host/process.h"

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): bpf_attr is a union
namespace gpunode {
namespace {

int call_bpf(int command, bpf_attr& request) {
  return static_cast<int>(::syscall(SYS_bpf, command, &request, sizeof request));
}

// The kernel refuses a request whose unused bytes are not zero, and `{}` clears only a union's first member.
bpf_attr empty_bpf_request() { return std::bit_cast<bpf_attr>(std::array<char, sizeof(bpf_attr)>{}); }

Result<DeviceProgram> read_device_program(uint32_t id, std::string_view name) {
  bpf_attr open = empty_bpf_request();
  open.prog_id = id;
  DeviceProgram program{.handle = UniqueFd(call_bpf(BPF_PROG_GET_FD_BY_ID, open))};
  if (!program.handle) return fail_errno(name);
  constexpr size_t kMaxInstructions = 16384;
  program.steps.resize(kMaxInstructions);
  bpf_prog_info info{};
  info.xlated_prog_len = kMaxInstructions * sizeof(bpf_insn);
  info.xlated_prog_insns = std::bit_cast<uintptr_t>(program.steps.data());
  bpf_attr describe = empty_bpf_request();
  describe.info = {.bpf_fd = static_cast<uint32_t>(program.handle.get()),
                   .info_len = sizeof info,
                   .info = std::bit_cast<uintptr_t>(&info)};
  if (call_bpf(BPF_OBJ_GET_INFO_BY_FD, describe) != 0) return fail_errno(name);
  program.steps.resize(std::min(kMaxInstructions, info.xlated_prog_len / sizeof(bpf_insn)));
  return program;
}

bool change_attachment(int command, const UniqueFd& cgroup, const UniqueFd& program, uint32_t flags) {
  bpf_attr change = empty_bpf_request();
  change.target_fd = static_cast<uint32_t>(cgroup.get());
  change.attach_bpf_fd = static_cast<uint32_t>(program.get());
  change.attach_type = BPF_CGROUP_DEVICE;
  change.attach_flags = flags;
  return call_bpf(command, change) == 0;
}

}  // namespace

Result<DeviceCgroup> find_device_cgroup(const Host& host, int pid) {
  const Result<std::string> cgroups = host.read(proc_path(pid, "cgroup"));
  if (!cgroups) return fail(cgroups.error());
  // The kernel lists a v1 hierarchy even where only v2 is mounted.
  const std::optional<std::string> v1 =
      host.exists("/sys/fs/cgroup/cgroup.controllers") ? std::nullopt : cgroup_path(*cgroups, "devices");
  const std::string path = v1 ? *v1 : cgroup_path(*cgroups, "").value_or("/");
  if (contains(path, "/..")) return fail("its cgroup lies outside gpunode's cgroup namespace");
  return DeviceCgroup{
      .directory = (v1 ? "/sys/fs/cgroup/devices" : "/sys/fs/cgroup") + (path == "/" ? "" : path),
      .is_v1 = v1.has_value()};
}

Result<DevicePrograms> read_device_programs(const Host& host, const std::string& directory,
                                            ProgramScope scope) {
  Result<UniqueFd> cgroup = host.open_directory(directory);
  if (!cgroup) return fail(cgroup.error());
  const std::string name = "the device filter of " + directory;
  std::array<uint32_t, 256> ids{};
  bpf_attr query = empty_bpf_request();
  query.query.target_fd = static_cast<uint32_t>(cgroup->get());
  query.query.attach_type = BPF_CGROUP_DEVICE;
  query.query.query_flags = scope == ProgramScope::own ? 0 : BPF_F_QUERY_EFFECTIVE;
  query.query.prog_ids = std::bit_cast<uintptr_t>(ids.data());
  query.query.prog_cnt = ids.size();
  if (call_bpf(BPF_PROG_QUERY, query) != 0) return fail_errno(name);
  DevicePrograms programs{.cgroup = std::move(*cgroup), .attach_flags = query.query.attach_flags};
  for (const uint32_t id : std::span(ids).first(std::min<size_t>(query.query.prog_cnt, ids.size()))) {
    Result<DeviceProgram> program = read_device_program(id, name);
    if (!program) return fail(program.error());
    programs.list.push_back(std::move(*program));
  }
  return programs;
}

Result<void> replace_device_program(const DevicePrograms& attached, const DeviceProgram& old,
                                    std::span<const bpf_insn> steps) {
  const char* const license = "";  // the program calls no helper that requires a licence
  bpf_attr load = empty_bpf_request();
  load.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  load.insns = std::bit_cast<uintptr_t>(steps.data());
  load.insn_cnt = static_cast<uint32_t>(steps.size());
  load.license = std::bit_cast<uintptr_t>(license);
  const UniqueFd fresh(call_bpf(BPF_PROG_LOAD, load));
  if (!fresh) return fail_errno("cannot load a device filter");
  if (!change_attachment(BPF_PROG_ATTACH, attached.cgroup, fresh, attached.attach_flags))
    return fail_errno("cannot attach a device filter");
  // Without this flag, the new program has already taken the old one's place.
  if ((attached.attach_flags & BPF_F_ALLOW_MULTI) != 0 &&
      !change_attachment(BPF_PROG_DETACH, attached.cgroup, old.handle, 0))
    return fail_errno("cannot detach a device filter");
  return {};
}

}  // namespace gpunode
// NOLINTEND(cppcoreguidelines-pro-type-union-access)
