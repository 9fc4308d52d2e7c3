#pragma once

// What the host and the kernels in kernels/ agree on. NVRTC compiles it too, so it includes nothing.
// Each kernel takes one of these structs, and runs in blocks of kBlockThreads.
namespace gpunode::kernel {

using Word = unsigned long long;

constexpr unsigned kBlockThreads = 256;

// What a thread loads or stores at once.
struct alignas(16) Cell {
  Word low, high;
};

// A block works on one tile at a time, and every buffer is a whole number of tiles.
constexpr unsigned kCellsPerThread = 4;
constexpr Word kTileCells = Word{kBlockThreads} * kCellsPerThread;
constexpr Word kTileBytes = kTileCells * sizeof(Cell);

constexpr Word scramble(Word number) {
  const Word spread = (number + 1) * 0x9e37'79b9'7f4a'7c15ULL;
  return (spread ^ spread >> 32U) * 0xd6e8'feb8'6659'fd93ULL;
}

struct Pattern {
  Word constant = 0;
  Word scrambled_bits = ~Word{0};  // these differ from cell to cell, which shows up faults in addressing
  Word first_cell = 0;

  [[nodiscard]] constexpr Cell at(Word cell) const {
    const Word bits = scramble(first_cell + cell) & scrambled_bits;
    return {bits ^ constant, (bits << 32U | bits >> 32U) ^ constant};
  }
};

// What a verifying kernel found. `checked` proves that it ran.
struct Tally {
  Word checked, wrong;
  Word address, expected, found;  // of one wrong value
};

struct PatternJob {
  Cell* cells = nullptr;
  Word tiles = 0;
  Pattern pattern;
  Tally* tally = nullptr;
};

struct CopyJob {
  const Cell* from;
  Cell* to;
  Word tiles;
};

// The product C = A × B of square matrices, whose size is a multiple of kBlockColumns. C is float, by rows.
// The rows of A, and the columns of B, are lines of 16-bit floats, stored in panels: the first kPanelDepth
// values of every line, then the next. A warp's loads are thus contiguous without shared memory.
constexpr unsigned kPanelDepth = 32;
constexpr unsigned kWarpSide = 64;
constexpr unsigned kBlockRows = 2 * kWarpSide;
constexpr unsigned kBlockColumns = 4 * kWarpSide;

// Lines repeat with these periods, which share no factor with any tile. So C repeats too, and the CPU can
// work out all of its values.
constexpr unsigned kRowPeriod = 13;
constexpr unsigned kColumnPeriod = 17;

constexpr Word operand_place(unsigned period, unsigned line, unsigned depth) {
  return (Word{period} * period + line % period) << 32U | depth;
}

// From -15 to 15. Every partial sum is an integer below 2^21, so it is exact in whatever order it is added.
constexpr int operand_value(unsigned period, unsigned line, unsigned depth) {
  return static_cast<int>(static_cast<unsigned>(scramble(operand_place(period, line, depth)) >> 40U) % 31) -
         15;
}

struct OperandJob {
  unsigned short* values;
  unsigned size, period;
  bool is_half;    // IEEE half for tensor cores; otherwise the upper half of a float
  bool is_random;  // random_bits() in place of operand_value()

  // A float from 1/4 to 4, of either sign, in which every bit that the operand keeps is random.
  [[nodiscard]] constexpr unsigned random_bits(unsigned line, unsigned depth) const {
    const auto bits = static_cast<unsigned>(scramble(operand_place(period, line, depth)) >> 32U);
    return (bits & (is_half ? 0x81ff'e000U : 0x81ff'0000U)) + (125U << 23U);
  }
};

struct ProductJob {
  const unsigned short *a, *b;
  float* c;
  unsigned size;
};

struct ProductCheckJob {
  float* c;
  const float* expected;  // kRowPeriod rows of kColumnPeriod
  unsigned size;
  Tally* tally;
};

// A rank's share of an all-reduce: a small integer, so that sums are exact.
constexpr unsigned summand(Word place, unsigned rank) {
  return static_cast<unsigned>(scramble(place << 8U | rank) >> 56U);
}

struct SumJob {
  float* values;
  Word count;  // a multiple of kBlockThreads
  unsigned rank, ranks;
  Tally* tally;
};

}  // namespace gpunode::kernel
