#include "host/device_filter.h"

#include <array>

#include "base/format.h"
#include "host/device_cgroup.h"

namespace gpunode {
namespace {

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

Result<Strings> denied_by_programs(const Host& host, const std::string& directory, const DeviceNodes& nodes) {
  // A device is allowed only if every program allows it.
  const Result<DevicePrograms> programs = read_device_programs(host, directory, ProgramScope::with_ancestors);
  if (!programs) return fail(programs.error());
  Strings denied;
  for (const DeviceProgram& program : programs->list) {
    for (const DeviceNode& node : nodes) {
      const std::optional<bool> allowed = device_program_allows(program.steps, node);
      if (!allowed)
        return fail(fmt::format("the device filter of {}: a program of an unknown kind", directory));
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
  const Result<DeviceCgroup> cgroup = find_device_cgroup(host, pid);
  if (!cgroup) return fail(cgroup.error());
  if (!cgroup->is_v1) return denied_by_programs(host, cgroup->directory, nodes);

  const Result<std::string> list = host.read(cgroup->directory + "/devices.list");
  if (!list) return fail(list.error());
  Strings denied;
  for (const DeviceNode& node : nodes) {
    if (!device_list_allows(*list, node)) denied.push_back(node.path);
  }
  return denied;
}

}  // namespace gpunode
