#include <algorithm>
#include <chrono>

#include "base/format.h"
#include "base/worker.h"
#include "checks/session.h"

namespace gpunode {
namespace {

constexpr uint64_t kMostHeadroom = 256 * kMebibyte;
constexpr uint64_t kAllocationUnit = 2 * kMebibyte;

// In pairs, a pattern and its inverse, so that every bit is seen both ways.
kernel::Pattern pattern_of_pass(unsigned pass) {
  constexpr std::array<kernel::Word, 4> kStripes = {0, 0x5555'5555'5555'5555, 0x3333'3333'3333'3333,
                                                    0x0f0f'0f0f'0f0f'0f0f};
  const unsigned pair = pass / 2;
  const kernel::Word inversion = pass % 2 == 0 ? 0 : ~kernel::Word{0};
  if (pair == 0 || pair > kStripes.size())
    return {.constant = inversion, .first_cell = kernel::Word{pair} << 40U};
  return {.constant = kStripes.at(pair - 1) ^ inversion, .scrambled_bits = 0};
}

// In pieces, since the driver may not have it all in one.
std::vector<Buffer> allocate_up_to(Card& card, uint64_t wanted) {
  const auto rounded = [](uint64_t bytes) {
    return bytes > kAllocationUnit ? bytes / kAllocationUnit * kAllocationUnit : whole_tiles(bytes);
  };
  std::vector<Buffer> buffers;
  const uint64_t smallest = std::max<uint64_t>(wanted / 1024, kernel::kTileBytes);
  for (uint64_t piece = rounded(wanted / 8); piece >= smallest; piece = rounded(std::min(piece, wanted))) {
    if (const std::optional<Buffer> buffer = card.try_allocate(piece)) {
      buffers.push_back(*buffer);
      wanted -= piece;
    } else {
      piece /= 2;
    }
  }
  return buffers;
}

// Everything is written before anything is read, so that a write that lands elsewhere shows.
kernel::Tally run_pass(Card& card, const std::vector<Buffer>& buffers, const kernel::Pattern& start) {
  for (const auto action : {&Card::write_pattern, &Card::verify_pattern}) {
    kernel::Pattern pattern = start;
    for (const Buffer& buffer : buffers) {
      (card.*action)(buffer, pattern);
      pattern.first_cell += buffer.bytes / sizeof(kernel::Cell);
    }
  }
  return card.take_tally();
}

uint64_t offset_of(const std::vector<Buffer>& buffers, cuda::Address address) {
  uint64_t before = 0;
  for (const Buffer& buffer : buffers) {
    if (address - buffer.address < buffer.bytes) return before + (address - buffer.address);
    before += buffer.bytes;
  }
  return before;
}

}  // namespace

Outcome test_cuda(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  constexpr uint64_t kTilesPerMultiprocessor = 8;
  const uint64_t tiles = std::max(card.attribute(cuda::kMultiprocessors), 1U) * kTilesPerMultiprocessor;
  const Buffer buffer = card.allocate(tiles * kernel::kTileBytes);
  const kernel::Pattern pattern;
  card.clear(buffer);
  card.write_pattern(buffer, pattern);
  std::vector<kernel::Cell> cells(tiles * kernel::kTileCells);
  card.read(cells.data(), buffer);
  card.free_buffers();

  size_t wrong = 0;
  for (size_t at = 0; at < cells.size(); ++at) {
    const kernel::Cell expected = pattern.at(at);
    if (cells[at].low != expected.low || cells[at].high != expected.high) ++wrong;
  }
  if (wrong == 0) return {};
  return {.status = CheckStatus::failed,
          .reason = fmt::format("{} of a kernel's {} results differ from the CPU's", wrong, cells.size())};
}

Outcome test_memory(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  const Clock::time_point start = Clock::now();
  card.write_pattern(card.allocate(kernel::kTileBytes), {});  // loading the kernels takes memory too
  card.free_buffers();
  const Card::Memory memory = card.memory();
  // Taking all of it would take the system's.
  const bool is_unified = card.attribute(cuda::kIntegrated) != 0;
  // Those who share the GPU must still be able to grow.
  const bool takes_part = is_unified || gpus.front().is_shared;
  const std::vector<Buffer> buffers = allocate_up_to(
      card, takes_part ? memory.free / 4 : memory.free - std::min<uint64_t>(memory.free / 32, kMostHeadroom));
  uint64_t tested = 0;
  for (const Buffer& buffer : buffers) tested += buffer.bytes;

  kernel::Tally tally{};
  unsigned passes = 0;
  while (passes < session.order().effort.memory_patterns && tally.wrong == 0)
    tally = run_pass(card, buffers, pattern_of_pass(passes++));
  card.free_buffers();

  Outcome outcome{
      .figures = {{"memory_tested", static_cast<double>(tested), "bytes"},
                  {"memory_total", static_cast<double>(memory.total), "bytes"},
                  {"patterns", static_cast<double>(passes), ""},
                  {"duration", std::chrono::duration<double>(Clock::now() - start).count(), "s"}}};
  // ECC and remapping keep damaged cells from the patterns.
  const GpuMemoryHealth health = session.sensors(gpus.front()).memory_health();
  if (tally.wrong > 0) {
    outcome.status = CheckStatus::failed;
    outcome.reason = fmt::format("{} (byte {:#x} of the tested memory)", describe_wrong_words(tally),
                                 offset_of(buffers, tally.address));
  } else if (health.remap_failed == true || health.uncorrected > 0U) {
    outcome.status = CheckStatus::failed;
    outcome.reason = health.remap_failed == true
                         ? "the patterns held, but NVML says that row remapping has failed"
                         : "the patterns held, but NVML counts uncorrected errors since the driver loaded";
  } else if (tested == 0 || (!takes_part && tested < memory.total / 2)) {
    outcome.status = CheckStatus::unknown;
    outcome.reason =
        fmt::format("only {} of {} was free to test", format_bytes(tested), format_bytes(memory.total));
  } else if (takes_part) {
    outcome.reason = fmt::format("the GPU {}, so a quarter of what is free was tested",
                                 is_unified ? "shares the system's memory" : "is in use");
  }
  return outcome;
}

}  // namespace gpunode
