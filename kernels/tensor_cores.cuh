#pragma once

// The instructions that a whole warp executes together. On a CPU, sim/driver/cuda_threads.h emulates them.
#ifdef __CUDA_ARCH__

#define GPUNODE_EIGHT(kind, x) \
  kind(x[0]), kind(x[1]), kind(x[2]), kind(x[3]), kind(x[4]), kind(x[5]), kind(x[6]), kind(x[7])

__device__ inline void wmma_load_rows(unsigned (&a)[8], const unsigned short* tile, unsigned stride) {
  asm volatile("wmma.load.a.sync.aligned.row.m16n16k16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;"
               : GPUNODE_EIGHT("=r", a)
               : "l"(tile), "r"(stride));
}

__device__ inline void wmma_load_columns(unsigned (&b)[8], const unsigned short* tile, unsigned stride) {
  asm volatile("wmma.load.b.sync.aligned.col.m16n16k16.f16 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8], %9;"
               : GPUNODE_EIGHT("=r", b)
               : "l"(tile), "r"(stride));
}

__device__ inline void wmma_multiply(float (&sums)[8], const unsigned (&a)[8], const unsigned (&b)[8]) {
  asm volatile(
      "wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%0,%1,%2,%3,%4,%5,%6,%7}, "
      "{%8,%9,%10,%11,%12,%13,%14,%15}, {%16,%17,%18,%19,%20,%21,%22,%23}, {%0,%1,%2,%3,%4,%5,%6,%7};"
      : GPUNODE_EIGHT("+f", sums)
      : GPUNODE_EIGHT("r", a), GPUNODE_EIGHT("r", b));
}

__device__ inline void wmma_store(float* tile, const float (&sums)[8], unsigned stride) {
  asm volatile("wmma.store.d.sync.aligned.row.m16n16k16.f32 [%8], {%0,%1,%2,%3,%4,%5,%6,%7}, %9;"
               :
               : GPUNODE_EIGHT("f", sums), "l"(tile), "r"(stride)
               : "memory");
}

__device__ inline void mma_multiply(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
      "{%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

#endif
