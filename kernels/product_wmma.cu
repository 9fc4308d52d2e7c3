// The matrix product on the tensor cores of Volta and Turing, in tiles of 16 by 16 by 16.
#include "product.cuh"
#include "tensor_cores.cuh"

using namespace gpunode::kernel;

extern "C" __global__ void __launch_bounds__(kBlockThreads) multiply_wmma(const ProductJob job) {
  const WarpSquare square = own_square(job.size);
  float sums[4][4][8] = {};
#pragma unroll 1
  for (unsigned depth = 0; depth < job.size; depth += 16) {
    const unsigned offset = depth / kPanelDepth * job.size * kPanelDepth + depth % kPanelDepth;
    unsigned a[4][8], b[4][8];
#pragma unroll
    for (unsigned at = 0; at < 4; ++at) {
      wmma_load_rows(a[at], job.a + offset + (square.row + 16 * at) * kPanelDepth, kPanelDepth);
      wmma_load_columns(b[at], job.b + offset + (square.column + 16 * at) * kPanelDepth, kPanelDepth);
    }
#pragma unroll
    for (unsigned at = 0; at < 16; ++at) wmma_multiply(sums[at / 4][at % 4], a[at / 4], b[at % 4]);
  }
#pragma unroll
  for (unsigned at = 0; at < 16; ++at) {
    float* tile = job.c + (square.row + 16 * (at / 4)) * job.size + square.column + 16 * (at % 4);
    wmma_store(tile, sums[at / 4][at % 4], job.size);
  }
}
