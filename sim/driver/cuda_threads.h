#pragma once

// Enough of CUDA C++ to compile kernels/ for the CPU. Threads run one after another, which the kernels allow:
// they use no barrier and no shared memory.
#include <array>
#include <bit>
#include <cstring>
#include <span>

// NOLINTBEGIN(*reserved-identifier, *avoid-c-arrays, *non-const-global-variables, *macro*): CUDA's own forms
#define __global__
#define __device__
#define __launch_bounds__(threads)

struct Coordinate {
  unsigned x = 0;
};
inline Coordinate threadIdx, blockIdx, gridDim;

inline unsigned long long atomicAdd(unsigned long long* address, unsigned long long value) {
  *address += value;
  return *address - value;
}
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

namespace sim {

// Zero and normal numbers only.
inline float from_half(unsigned bits) {
  const unsigned magnitude = bits & 0x7fffU;
  return __uint_as_float((bits & 0x8000U) << 16U | (magnitude == 0 ? 0 : (magnitude << 13U) + (112U << 23U)));
}

// mma takes its operands from all lanes of a warp, so a warp runs twice. First each lane records its part of
// each instruction's operands here, and then each computes its part of the products.
struct MmaOperands {
  float a[16][16], b[8][16];  // by row or column, then by depth
};
struct WarpReplay {
  std::span<MmaOperands> instructions;
  size_t next = 0;
  bool is_recording = false;
};
inline WarpReplay warp_replay;

// A wmma fragment is opaque, so this one just says where its tile is.
struct WmmaTile {
  const unsigned short* values;
  size_t stride;
};

}  // namespace sim

// The layout of the values follows the PTX ISA's "Matrix Fragments for mma.m16n8k16".
inline void mma_multiply(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  const unsigned group = threadIdx.x % 32 / 4;
  const unsigned pair = threadIdx.x % 4 * 2;
  sim::MmaOperands& operands = sim::warp_replay.instructions[sim::warp_replay.next++];
  if (sim::warp_replay.is_recording) {
    for (unsigned at = 0; at < 8; ++at)
      operands.a[group + at / 2 % 2 * 8][pair + at % 2 + at / 4 * 8] =
          sim::from_half(a[at / 2] >> at % 2 * 16);
    for (unsigned at = 0; at < 4; ++at)
      operands.b[group][pair + at % 2 + at / 2 * 8] = sim::from_half(b[at / 2] >> at % 2 * 16);
    return;
  }
  for (unsigned at = 0; at < 4; ++at) {
    float sum = 0;
    for (unsigned depth = 0; depth < 16; ++depth)
      sum += operands.a[group + at / 2 * 8][depth] * operands.b[pair + at % 2][depth];
    sums[at] += sum;
  }
}

inline void wmma_load_rows(unsigned (&fragment)[8], const unsigned short* values, unsigned stride) {
  const sim::WmmaTile tile{values, stride};
  std::memcpy(std::data(fragment), &tile, sizeof tile);
}
inline void wmma_load_columns(unsigned (&fragment)[8], const unsigned short* values, unsigned stride) {
  wmma_load_rows(fragment, values, stride);
}

// A lane has half a row of the sums.
inline void wmma_multiply(float (&sums)[8], const unsigned (&a)[8], const unsigned (&b)[8]) {
  sim::WmmaTile rows{};
  sim::WmmaTile columns{};
  std::memcpy(&rows, std::data(a), sizeof rows);
  std::memcpy(&columns, std::data(b), sizeof columns);
  const unsigned short* row = rows.values + threadIdx.x % 32 / 2 * rows.stride;
  for (unsigned at = 0; at < 8; ++at) {
    const unsigned short* column = columns.values + (threadIdx.x % 2 * 8 + at) * columns.stride;
    for (unsigned depth = 0; depth < 16; ++depth)
      sums[at] += sim::from_half(row[depth]) * sim::from_half(column[depth]);
  }
}

inline void wmma_store(float* tile, const float (&sums)[8], unsigned stride) {
  std::memcpy(tile + threadIdx.x % 32 / 2 * stride + threadIdx.x % 2 * 8, std::data(sums), sizeof sums);
}
// NOLINTEND(*reserved-identifier, *avoid-c-arrays, *non-const-global-variables, *macro*)
