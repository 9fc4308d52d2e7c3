// Kernels that write known data, and verify it.
#include "checks/kernel_data.h"

using namespace gpunode::kernel;

namespace {

__device__ Word first_place() { return Word{blockIdx.x} * kBlockThreads + threadIdx.x; }
__device__ Word grid_threads() { return Word{gridDim.x} * kBlockThreads; }

__device__ void compare(const void* address, Word expected, Word found, Tally* tally) {
  if (found == expected || atomicAdd(&tally->wrong, Word{1}) != 0) return;
  tally->address = reinterpret_cast<Word>(address);
  tally->expected = expected;
  tally->found = found;
}

// Compares as numbers and not as bits, since zero has two signs. A NaN always counts as wrong.
__device__ void compare_number(const float* address, float expected, Tally* tally) {
  const float found = *address;
  if (found != expected) compare(address, __float_as_uint(expected), __float_as_uint(found), tally);
}

// Every thread of a block checks the same number of values, so thread 0 counts for all of them.
__device__ void count_checked(Word by_each_thread, Tally* tally) {
  if (threadIdx.x == 0) atomicAdd(&tally->checked, by_each_thread * kBlockThreads);
}

// All loads come before any use, so that enough are in flight to saturate the memory.
__device__ void load_share(const Cell* first, Cell (&cells)[kCellsPerThread]) {
#pragma unroll
  for (unsigned at = 0; at < kCellsPerThread; ++at) cells[at] = first[at * kBlockThreads];
}

// Exact for the operands, which a half can hold.
__device__ unsigned to_half(unsigned float_bits) {
  if (float_bits == 0) return 0;
  return (float_bits >> 16 & 0x8000) | (((float_bits & 0x7fffffff) >> 13) - ((127 - 15) << 10));
}

}  // namespace

extern "C" __global__ void write_pattern(const PatternJob job) {
  for (Word tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    const Word first = tile * kTileCells + threadIdx.x;
#pragma unroll
    for (unsigned at = 0; at < kCellsPerThread; ++at)
      job.cells[first + at * kBlockThreads] = job.pattern.at(first + at * kBlockThreads);
  }
}

extern "C" __global__ void verify_pattern(const PatternJob job) {
  Word checked = 0;
  for (Word tile = blockIdx.x; tile < job.tiles; tile += gridDim.x, checked += kCellsPerThread) {
    const Word first = tile * kTileCells + threadIdx.x;
    Cell found[kCellsPerThread], expected[kCellsPerThread];
    load_share(job.cells + first, found);
    Word differences = 0;
#pragma unroll
    for (unsigned at = 0; at < kCellsPerThread; ++at) {
      expected[at] = job.pattern.at(first + at * kBlockThreads);
      differences |= (found[at].low ^ expected[at].low) | (found[at].high ^ expected[at].high);
    }
    if (differences == 0) continue;
#pragma unroll
    for (unsigned at = 0; at < kCellsPerThread; ++at) {
      const Cell* cell = job.cells + first + at * kBlockThreads;
      compare(&cell->low, expected[at].low, found[at].low, job.tally);
      compare(&cell->high, expected[at].high, found[at].high, job.tally);
    }
  }
  count_checked(checked, job.tally);
}

extern "C" __global__ void copy_cells(const CopyJob job) {
  for (Word tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    const Word first = tile * kTileCells + threadIdx.x;
    Cell cells[kCellsPerThread];
    load_share(job.from + first, cells);
#pragma unroll
    for (unsigned at = 0; at < kCellsPerThread; ++at) job.to[first + at * kBlockThreads] = cells[at];
  }
}

extern "C" __global__ void write_operand(const OperandJob job) {
  for (unsigned line = blockIdx.x; line < job.size; line += gridDim.x) {
    for (unsigned depth = threadIdx.x; depth < job.size; depth += kBlockThreads) {
      const unsigned bits = job.is_random
                                ? job.random_bits(line, depth)
                                : __float_as_uint(static_cast<float>(operand_value(job.period, line, depth)));
      job.values[(depth / kPanelDepth * job.size + line) * kPanelDepth + depth % kPanelDepth] =
          static_cast<unsigned short>(job.is_half ? to_half(bits) : bits >> 16);
    }
  }
}

// Overwrites each value after checking it, so that the next product cannot pass on this one's result.
extern "C" __global__ void verify_product(const ProductCheckJob job) {
  Word checked = 0;
  for (unsigned row = blockIdx.x; row < job.size; row += gridDim.x) {
    const float* expected = job.expected + row % kRowPeriod * kColumnPeriod;
    for (unsigned column = threadIdx.x; column < job.size; column += kBlockThreads, ++checked) {
      float* value = job.c + row * job.size + column;
      compare_number(value, expected[column % kColumnPeriod], job.tally);
      *value = 0.5F;
    }
  }
  count_checked(checked, job.tally);
}

extern "C" __global__ void write_summands(const SumJob job) {
  for (Word place = first_place(); place < job.count; place += grid_threads())
    job.values[place] = static_cast<float>(summand(place, job.rank));
}

extern "C" __global__ void verify_sums(const SumJob job) {
  Word checked = 0;
  for (Word place = first_place(); place < job.count; place += grid_threads(), ++checked) {
    unsigned sum = 0;
#pragma unroll 1
    for (unsigned rank = 0; rank < job.ranks; ++rank) sum += summand(place, rank);
    compare_number(job.values + place, static_cast<float>(sum), job.tally);
  }
  count_checked(checked, job.tally);
}
