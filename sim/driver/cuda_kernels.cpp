#include "cuda_kernels.h"

#include <algorithm>
#include <cstdlib>

#include "cuda_threads.h"
#include "timing.h"

// NOLINTBEGIN(bugprone-suspicious-include): the kernels' own source
#include "patterns.cu"
#include "product_fma.cu"
#include "product_mma.cu"
#include "product_wmma.cu"
// NOLINTEND(bugprone-suspicious-include)

namespace sim {
namespace {

// The memory that a job writes or checks, and its operation count if it is compute-bound.
struct Footprint {
  void* start = nullptr;
  Word bytes = 0;
  unsigned passes = 1;
  double operations = 0;
};

Word square_of(unsigned size) { return Word{size} * size; }

Footprint footprint(const PatternJob& job) { return {job.cells, job.tiles * kTileBytes}; }
Footprint footprint(const CopyJob& job) { return {job.to, job.tiles * kTileBytes, 2}; }
Footprint footprint(const OperandJob& job) { return {job.values, square_of(job.size) * sizeof *job.values}; }
Footprint footprint(const ProductCheckJob& job) { return {job.c, square_of(job.size) * sizeof *job.c, 2}; }
Footprint footprint(const SumJob& job) { return {job.values, job.count * sizeof *job.values}; }
Footprint footprint(const ProductJob& job) {
  return {job.c, square_of(job.size) * sizeof *job.c, 1,
          2.0 * static_cast<double>(square_of(job.size)) * job.size};
}

template <class Job>
void run_threads(void (*body)(Job), unsigned first, unsigned count, const Job& job) {
  for (threadIdx.x = first; threadIdx.x < first + count; ++threadIdx.x) {
    warp_replay.next = 0;
    body(job);
  }
}

template <class Job, void (*Body)(Job)>
void run_block(const Job& job) {
  run_threads(Body, 0, kBlockThreads, job);
}

void run_block_of_mma(const ProductJob& job) {
  const size_t count = size_t{job.size} / 16 * (kWarpSide / 16) * (kWarpSide / 8);
  // NOLINTBEGIN(cppcoreguidelines-no-malloc): the library does without libstdc++
  warp_replay.instructions = {static_cast<MmaOperands*>(std::calloc(count, sizeof(MmaOperands))), count};
  for (unsigned first = 0; first < kBlockThreads; first += 32) {
    for (const bool is_recording : {true, false}) {
      warp_replay.is_recording = is_recording;
      run_threads(multiply_mma, first, 32, job);
    }
  }
  std::free(warp_replay.instructions.data());
  // NOLINTEND(cppcoreguidelines-no-malloc)
}

template <class Job>
void run_blocks(void (*run)(const Job&), const Job& job) {
  for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run(job);
}

// A burn-in repeats one product for as long as the clock says. A repeat is copied, and then sleeps in place
// of the work, so that it leaves the CPU alone.
void run_blocks(void (*run)(const ProductJob&), const ProductJob& job) {
  constexpr size_t kValues = size_t{kBlockColumns} * kBlockColumns;
  constexpr Milliseconds kTimeOfRepeat = 5;
  static std::array<unsigned short, kValues> a;
  static std::array<unsigned short, kValues> b;
  static std::array<float, kValues> c;
  const bool can_repeat = job.size == kBlockColumns && gridDim.x == kBlockColumns / kBlockRows;
  if (can_repeat && std::equal(a.begin(), a.end(), job.a) && std::equal(b.begin(), b.end(), job.b)) {
    std::ranges::copy(c, job.c);
    sleep_for(kTimeOfRepeat);
    return;
  }
  run_blocks<ProductJob>(run, job);
  if (!can_repeat) return;
  std::copy_n(job.a, kValues, a.begin());
  std::copy_n(job.b, kValues, b.begin());
  std::copy_n(job.c, kValues, c.begin());
}

template <class Job, void (*RunBlock)(const Job&)>
bool run_grid(Device& device, const char* name, unsigned blocks, const void* argument) {
  const Job& job = *static_cast<const Job*>(argument);
  const Footprint used = footprint(job);
  if (!device.owns(used.start, used.bytes)) return false;
  gridDim.x = device.has_flaw("ignores", name) ? 0 : blocks;
  run_blocks(RunBlock, job);
  if (used.operations > 0) {
    device.begin_product();
    device.finish(name, used.start, used.operations, device.properties().compute_speed);
  } else {
    device.finish(name, used.start, static_cast<double>(used.bytes * used.passes),
                  device.properties().memory_speed);
  }
  return true;
}

template <class Job, void (*Body)(Job)>
constexpr auto kRun = run_grid<Job, run_block<Job, Body>>;

constexpr std::array<Kernel, 10> kKernels = {{{"write_pattern", kRun<PatternJob, write_pattern>},
                                              {"verify_pattern", kRun<PatternJob, verify_pattern>},
                                              {"copy_cells", kRun<CopyJob, copy_cells>},
                                              {"write_operand", kRun<OperandJob, write_operand>},
                                              {"verify_product", kRun<ProductCheckJob, verify_product>},
                                              {"write_summands", kRun<SumJob, write_summands>},
                                              {"verify_sums", kRun<SumJob, verify_sums>},
                                              {"multiply_fma", kRun<ProductJob, multiply_fma>},
                                              {"multiply_wmma", kRun<ProductJob, multiply_wmma>},
                                              {"multiply_mma", run_grid<ProductJob, run_block_of_mma>}}};

}  // namespace

const Kernel* find_kernel(const char* name) {
  const auto* const found = std::ranges::find_if(
      kKernels, [&](const Kernel& kernel) { return std::strcmp(kernel.name, name) == 0; });
  return found != kKernels.end() ? found : nullptr;
}

}  // namespace sim
