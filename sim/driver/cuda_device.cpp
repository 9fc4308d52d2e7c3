#include "cuda_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <tuple>
#include <utility>

#include "timing.h"

namespace sim {
namespace {

constexpr size_t kStuckByte = Device::kMemory / 10 * 9;
// Each synchronization advances the GPU's clock, as if the host were slow. A test that runs for a given time
// on that clock then needs little work. The time between two events of one batch is not affected.
constexpr double kSecondsPerSynchronization = 0.25;

constexpr double kMillisecondsToWarmUp = 4000;

size_t page_size() { return static_cast<size_t>(::getpagesize()); }
size_t whole_pages(size_t bytes) { return (bytes + page_size() - 1) / page_size() * page_size(); }

}  // namespace

void Device::describe(Handle handle) {
  handle_ = handle;
  Properties& own = properties_;
  Answer(handle, "device")
      .read(own.major, own.minor, own.integrated, own.prohibited, own.has_peer_access, own.bus_bits,
            own.memory_kilohertz, own.memory_speed, own.host_speed, own.peer_speed, own.compute_speed,
            own.has_stuck_bit, own.kernel_error);
}

bool Device::has_flaw(const char* flaw, const char* work) const {
  std::array<char, 64> question{};
  std::ignore = std::snprintf(question.data(), question.size(), "%s %s", flaw, work);
  return Answer(handle_, question.data()).exists();
}

void* Device::allocate(size_t bytes) {
  auto* const block = std::ranges::find(blocks_, nullptr, &Block::start);
  if (bytes > free_bytes() || block == blocks_.end()) return nullptr;
  void* start =
      ::mmap(nullptr, whole_pages(bytes) + page_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || ::mprotect(start, whole_pages(bytes), PROT_READ | PROT_WRITE) != 0)
    return nullptr;
  *block = {static_cast<char*>(std::memset(start, 0xa5, bytes)), bytes};
  if (properties_.has_stuck_bit && kStuckByte - used_ < bytes)
    stuck_byte_ = block->start + (kStuckByte - used_);
  used_ += bytes;
  return start;
}

bool Device::release(void* address) {
  auto* const block = std::ranges::find(blocks_, address, &Block::start);
  if (address == nullptr || block == blocks_.end()) return false;
  ::munmap(address, whole_pages(block->bytes) + page_size());
  used_ -= block->bytes;
  *block = {};
  if (!owns(stuck_byte_, 1)) stuck_byte_ = nullptr;
  return true;
}

bool Device::owns(const void* address, size_t bytes) const {
  const char* first = static_cast<const char*>(address);
  return std::ranges::any_of(blocks_, [&](const Block& block) {
    return block.start != nullptr && first >= block.start && first + bytes <= block.start + block.bytes;
  });
}

void Device::finish(const char* work, void* output, double amount, double speed) {
  seconds_ += amount / (std::max(speed, 1.0) * 1e6);
  if (stuck_byte_ != nullptr) *stuck_byte_ |= 0x10;
  if (has_flaw("spoils", work)) static_cast<unsigned char*>(output)[6] ^= 0x08U;
  is_hung_ = is_hung_ || has_flaw("hangs", work);
}

Load Device::load() {
  const Milliseconds now = monotonic_now();
  const auto passed = static_cast<double>(now - std::exchange(load_time_, now));
  load_.warmth += ((load_.is_busy ? 1 : 0) - load_.warmth) * passed / (passed + kMillisecondsToWarmUp);
  return load_;
}

void Device::begin_product() {
  describe(handle_);  // the node may have changed
  load();
  load_.is_busy = true;
  ++products_;
}

unsigned Device::synchronize(unsigned long products) {
  while (is_hung_) ::pause();
  load();
  load_.is_busy = load_.is_busy && products < products_;
  seconds_ += kSecondsPerSynchronization;
  ++synchronizations_;
  return error_;
}

}  // namespace sim
