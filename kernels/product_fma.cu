// The matrix product without tensor cores, for Pascal. Each thread computes two blocks of 8 by 8 values.
#include "product.cuh"

using namespace gpunode::kernel;

extern "C" __global__ void __launch_bounds__(kBlockThreads) multiply_fma(const ProductJob job) {
  const WarpSquare square = own_square(job.size);
  const unsigned row = square.row + square.lane / 4;
#pragma unroll 1
  for (unsigned half = 0; half < kWarpSide; half += kWarpSide / 2) {
    const unsigned column = square.column + half + square.lane % 4;
    float sums[8][8] = {};
#pragma unroll 1
    for (unsigned octet = 0; octet < job.size / 8; ++octet) {
      const unsigned offset = octet / kOctetsPerLine * job.size * kOctetsPerLine + octet % kOctetsPerLine;
      Octet a[8], b[8];
#pragma unroll
      for (unsigned at = 0; at < 8; ++at) {
        a[at] = octets_of(job.a, row + 8 * at)[offset];
        b[at] = octets_of(job.b, column + 4 * at)[offset];
      }
#pragma unroll
      for (unsigned depth = 0; depth < 8; ++depth) {
        const auto value = [depth](const Octet& line) {
          const unsigned pair = line.pairs[depth / 2];
          return __uint_as_float(depth % 2 == 0 ? pair << 16 : pair & 0xffff0000);
        };
#pragma unroll
        for (unsigned at = 0; at < 64; ++at) sums[at / 8][at % 8] += value(a[at / 8]) * value(b[at % 8]);
      }
    }
#pragma unroll
    for (unsigned at = 0; at < 64; ++at)
      job.c[(row + 8 * (at / 8)) * job.size + column + 4 * (at % 8)] = sums[at / 8][at % 8];
  }
}
