#pragma once

#include <linux/bpf.h>

#include <vector>

namespace gpunode {

// A cgroup v2 device filter in the shape that runc writes, with one rule that allows a character device.
inline std::vector<bpf_insn> runc_program(int major_number, int minor_number, int access) {
  constexpr __u8 kLoad = BPF_LDX | BPF_MEM | BPF_W;
  return {{.code = kLoad, .dst_reg = 2, .src_reg = 1},
          {.code = BPF_ALU | BPF_AND, .dst_reg = 2, .imm = 0xffff},
          {.code = kLoad, .dst_reg = 3, .src_reg = 1},
          {.code = BPF_ALU | BPF_RSH, .dst_reg = 3, .imm = 16},
          {.code = kLoad, .dst_reg = 4, .src_reg = 1, .off = 4},
          {.code = kLoad, .dst_reg = 5, .src_reg = 1, .off = 8},
          {.code = BPF_JMP | BPF_JNE, .dst_reg = 2, .off = 7, .imm = BPF_DEVCG_DEV_CHAR},
          {.code = BPF_ALU | BPF_MOV | BPF_X, .dst_reg = 1, .src_reg = 3},
          {.code = BPF_ALU | BPF_AND, .dst_reg = 1, .imm = access},
          {.code = BPF_JMP | BPF_JNE | BPF_X, .dst_reg = 1, .src_reg = 3, .off = 4},
          {.code = BPF_JMP | BPF_JNE, .dst_reg = 4, .off = 3, .imm = major_number},
          {.code = BPF_JMP | BPF_JNE, .dst_reg = 5, .off = 2, .imm = minor_number},
          {.code = BPF_ALU | BPF_MOV, .imm = 1},
          {.code = BPF_JMP | BPF_EXIT},
          {.code = BPF_ALU | BPF_MOV, .imm = 0},
          {.code = BPF_JMP | BPF_EXIT}};
}

}  // namespace gpunode
