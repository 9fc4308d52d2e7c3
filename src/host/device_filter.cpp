#include "host/device_filter.h"

#include <sys/syscall.h>

#include <array>
#include <bit>
#include <vector>

#include "base/format.h"
#include "host/process.h"

namespace gpunode {
namespace {

using Program = std::vector<bpf_insn>;

// NOLINTBEGIN(cppcoreguidelines-pro-type-union-access): bpf_attr is a union
long call_bpf(int command, bpf_attr& request) {
  return ::syscall(SYS_bpf, command, &request, sizeof request);
}

Result<Program> read_program(uint32_t id, std::string_view name) {
  bpf_attr open{};
  open.prog_id = id;
  const UniqueFd handle(static_cast<int>(call_bpf(BPF_PROG_GET_FD_BY_ID, open)));
  if (!handle) return fail_errno(name);
  constexpr size_t kMaxInstructions = 16384;
  Program program(kMaxInstructions);
  bpf_prog_info info{};
  info.xlated_prog_len = kMaxInstructions * sizeof(bpf_insn);
  info.xlated_prog_insns = std::bit_cast<uintptr_t>(program.data());
  bpf_attr describe{};
  describe.info = {.bpf_fd = static_cast<uint32_t>(handle.get()),
                   .info_len = sizeof info,
                   .info = std::bit_cast<uintptr_t>(&info)};
  if (call_bpf(BPF_OBJ_GET_INFO_BY_FD, describe) != 0) return fail_errno(name);
  program.resize(std::min(kMaxInstructions, info.xlated_prog_len / sizeof(bpf_insn)));
  return program;
}

// Those of the cgroup and of its ancestors: all of them must allow a device.
Result<std::vector<Program>> read_programs(const Host& host, const std::string& folder) {
  const Result<UniqueFd> cgroup = host.open_folder(folder);
  if (!cgroup) return fail(cgroup.error());
  const std::string name = "the device filter of " + folder;
  std::array<uint32_t, 256> ids{};
  bpf_attr query{};
  query.query.target_fd = static_cast<uint32_t>(cgroup->get());
  query.query.attach_type = BPF_CGROUP_DEVICE;
  query.query.query_flags = BPF_F_QUERY_EFFECTIVE;
  query.query.prog_ids = std::bit_cast<uintptr_t>(ids.data());
  query.query.prog_cnt = ids.size();
  if (call_bpf(BPF_PROG_QUERY, query) != 0) return fail_errno(name);
  std::vector<Program> programs;
  for (const uint32_t id : std::span(ids).first(std::min<size_t>(query.query.prog_cnt, ids.size()))) {
    Result<Program> program = read_program(id, name);
    if (!program) return fail(program.error());
    programs.push_back(std::move(*program));
  }
  return programs;
}
// NOLINTEND(cppcoreguidelines-pro-type-union-access)

std::optional<uint64_t> calculate(unsigned operation, uint64_t left, uint64_t right) {
  switch (operation) {
    case BPF_MOV:
      return right;
    case BPF_AND:
      return left & right;
    case BPF_OR:
      return left | right;
    case BPF_XOR:
      return left ^ right;
    case BPF_RSH:
      return left >> (right & 63U);
    case BPF_LSH:
      return left << (right & 63U);
    default:
      return std::nullopt;
  }
}

std::optional<bool> jumps(unsigned operation, uint64_t left, uint64_t right) {
  switch (operation) {
    case BPF_JA:
      return true;
    case BPF_JEQ:
      return left == right;
    case BPF_JNE:
      return left != right;
    case BPF_JSET:
      return (left & right) != 0;
    default:
      return std::nullopt;
  }
}

bool loads_context(const bpf_insn& step) {
  return step.code == (BPF_LDX | BPF_MEM | BPF_W) && (step.off == 0 || step.off == 4 || step.off == 8);
}

Result<Strings> denied_by_programs(const Host& host, const std::string& folder, const DeviceNodes& nodes) {
  const Result<std::vector<Program>> programs = read_programs(host, folder);
  if (!programs) return fail(programs.error());
  Strings denied;
  for (const Program& program : *programs) {
    for (const DeviceNode& node : nodes) {
      const std::optional<bool> allowed = device_program_allows(program, node);
      if (!allowed) return fail(fmt::format("the device filter of {}: a program of an unknown kind", folder));
      if (!*allowed) add_once(denied, node.path);
    }
  }
  return denied;
}

}  // namespace

bool device_list_allows(std::string_view list, const DeviceNode& node) {
  const auto fits = [](std::string_view rule, uint32_t number) {
    return rule == "*" || to_unsigned(rule) == number;
  };
  std::string access;
  for (const std::string_view line : lines(list)) {
    const Views rule = words(line, " :");
    if (rule.size() != 4 || rule[0] == "b") continue;
    if (fits(rule[1], node.major_number) && fits(rule[2], node.minor_number)) access += rule[3];
  }
  return contains(access, "r") && contains(access, "w");
}

std::optional<bool> device_program_allows(std::span<const bpf_insn> program, const DeviceNode& node) {
  constexpr uint32_t kRequest = (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16U | BPF_DEVCG_DEV_CHAR;
  const std::array<uint32_t, 3> context = {kRequest, node.major_number, node.minor_number};
  std::array<uint64_t, 16> registers{};
  for (size_t at = 0; at < program.size(); ++at) {
    const bpf_insn& step = program[at];
    const unsigned kind = BPF_CLASS(step.code);
    const unsigned operation = BPF_OP(step.code);
    const uint64_t mask = kind == BPF_ALU || kind == BPF_JMP32 ? UINT32_MAX : UINT64_MAX;
    uint64_t& target = registers.at(step.dst_reg);
    const uint64_t operand =
        BPF_SRC(step.code) == BPF_X ? registers.at(step.src_reg) : static_cast<uint64_t>(int64_t{step.imm});
    if (loads_context(step)) {
      target = context.at(static_cast<size_t>(step.off) / 4);
    } else if (step.code == (BPF_JMP | BPF_EXIT)) {
      return (registers[0] & 1U) != 0;
    } else if (kind == BPF_ALU || kind == BPF_ALU64) {
      const auto value = calculate(operation, target & mask, operand & mask);
      if (!value) return std::nullopt;
      target = *value & mask;
    } else {
      const auto taken = kind == BPF_JMP || kind == BPF_JMP32
                             ? jumps(operation, target & mask, operand & mask)
                             : std::nullopt;
      if (!taken || step.off < 0) return std::nullopt;  // forward jumps only, so the run ends
      if (*taken) at += static_cast<size_t>(step.off);
    }
  }
  return std::nullopt;
}

Result<Strings> find_denied_devices(const Host& host, int pid, const DeviceNodes& nodes) {
  const Result<std::string> cgroups = host.read(proc_path(pid, "cgroup"));
  if (!cgroups) return fail(cgroups.error());
  // The kernel lists a v1 hierarchy even where only v2 is mounted.
  const std::optional<std::string> v1 =
      host.exists("/sys/fs/cgroup/cgroup.controllers") ? std::nullopt : cgroup_path(*cgroups, "devices");
  const std::string path = v1 ? *v1 : cgroup_path(*cgroups, "").value_or("/");
  if (contains(path, "/..")) return fail("its cgroup lies outside gpunode's cgroup namespace");
  if (!v1) return denied_by_programs(host, "/sys/fs/cgroup" + path, nodes);

  const Result<std::string> list =
      host.read(fmt::format("/sys/fs/cgroup/devices{}/devices.list", path == "/" ? "" : path));
  if (!list) return fail(list.error());
  Strings denied;
  for (const DeviceNode& node : nodes) {
    if (!device_list_allows(*list, node)) denied.push_back(node.path);
  }
  return denied;
}

}  // namespace gpunode
