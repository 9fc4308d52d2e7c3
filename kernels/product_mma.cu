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
  Octet a[8], b[8];
  const auto load_half = [](Octet(&octets)[8], const Octet* lines, unsigned half) {
#pragma unroll
    for (unsigned at = 4 * half; at < 4 * half + 4; ++at) octets[at] = lines[32 * at];
  };
  const auto multiply_quarter = [&](unsigned half_of_a, unsigned half_of_b) {
#pragma unroll
    for (unsigned at = 0; at < 16; ++at) {
      const unsigned pair = at / 8 * 2, band = 2 * half_of_a + at / 4 % 2, column = 4 * half_of_b + at % 4;
      const Octet &upper = a[2 * band], &lower = a[2 * band + 1], &across = b[column];
      mma_multiply(sums[band][column],
                   {upper.pairs[pair], lower.pairs[pair], upper.pairs[pair + 1], lower.pairs[pair + 1]},
                   {across.pairs[pair], across.pairs[pair + 1]});
    }
  };
  load_half(a, rows, 0);
  load_half(b, columns, 0);
  // Few warps fit on a multiprocessor, so each load is issued a quarter or two before its values are needed.
#pragma unroll 1
  for (unsigned depth = kPanelDepth; depth <= job.size; depth += kPanelDepth) {
    load_half(a, rows, 1);
    load_half(b, columns, 1);
    const unsigned step = depth < job.size ? job.size * kOctetsPerLine : 0;
    rows += step;
    columns += step;
    multiply_quarter(0, 0);
    multiply_quarter(1, 0);
    load_half(b, columns, 0);
    multiply_quarter(0, 1);
    load_half(a, rows, 0);
    multiply_quarter(1, 1);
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
