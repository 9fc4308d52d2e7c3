// The matrix product on the tensor cores of Ampere and later, in tiles of 16 by 8 by 16.
#include "product.cuh"
#include "tensor_cores.cuh"

using namespace gpunode::kernel;

// Lane L loads octet L % 4 of line L / 4, which is the line that mma expects from that lane. The values are
// not at the depths (K indexes) that mma specifies, but A and B are permuted alike, so the sum is the same.
extern "C" __global__ void __launch_bounds__(kBlockThreads) multiply_mma(const ProductJob job) {
  const WarpSquare square = own_square(job.size);
  const Octet* rows = octets_of(job.a, square.row) + square.lane;
  const Octet* columns = octets_of(job.b, square.column) + square.lane;
  float sums[4][8][4] = {};
#pragma unroll 1
  for (unsigned depth = 0; depth < job.size; depth += kPanelDepth) {
    Octet a[8], b[8];
#pragma unroll
    for (unsigned at = 0; at < 8; ++at) {
      a[at] = rows[32 * at];
      b[at] = columns[32 * at];
    }
    rows += job.size * kOctetsPerLine;
    columns += job.size * kOctetsPerLine;
#pragma unroll
    for (unsigned pair = 0; pair < 4; pair += 2) {
#pragma unroll
      for (unsigned at = 0; at < 32; ++at) {
        const Octet &upper = a[at / 8 * 2], &lower = a[at / 8 * 2 + 1], &across = b[at % 8];
        mma_multiply(sums[at / 8][at % 8],
                     {upper.pairs[pair], lower.pairs[pair], upper.pairs[pair + 1], lower.pairs[pair + 1]},
                     {across.pairs[pair], across.pairs[pair + 1]});
      }
    }
  }
  struct alignas(8) Neighbours {
    float left, right;
  };
  float* corner = job.c + (square.row + square.lane / 4) * job.size + square.column + square.lane % 4 * 2;
#pragma unroll
  for (unsigned at = 0; at < 32; ++at) {
    const float(&tile)[4] = sums[at / 8][at % 8];
    float* upper = corner + 16 * (at / 8) * job.size + 8 * (at % 8);
    *reinterpret_cast<Neighbours*>(upper) = {tile[0], tile[1]};
    *reinterpret_cast<Neighbours*>(upper + 8 * job.size) = {tile[2], tile[3]};
  }
}
