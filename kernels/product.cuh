#pragma once

// Shared by the three matrix products. Each warp computes its own square, kWarpSide values on a side.
#include "checks/kernel_data.h"

namespace gpunode::kernel {

// Eight 16-bit values of one row of A or one column of B.
struct alignas(16) Octet {
  unsigned pairs[4];
};
constexpr unsigned kOctetsPerLine = kPanelDepth / 8;

struct WarpSquare {
  unsigned row, column, lane;
};

__device__ inline WarpSquare own_square(unsigned size) {
  const unsigned warp = threadIdx.x / 32;
  const unsigned blocks_across = size / kBlockColumns;
  return {blockIdx.x / blocks_across * kBlockRows + warp / 4 * kWarpSide,
          blockIdx.x % blocks_across * kBlockColumns + warp % 4 * kWarpSide, threadIdx.x % 32};
}

__device__ inline const Octet* octets_of(const unsigned short* operand, unsigned line) {
  return reinterpret_cast<const Octet*>(operand) + line * kOctetsPerLine;
}

}  // namespace gpunode::kernel
