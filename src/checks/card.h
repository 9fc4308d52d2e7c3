#pragma once

#include <array>
#include <bit>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "checks/check.h"
#include "checks/cuda_api.h"
#include "checks/kernel_data.h"
#include "driver/nvml_session.h"

// One GPU's CUDA context, in a `check` worker.
namespace gpunode {

namespace cuda {
struct Library {
  void* handle = nullptr;
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define GPUNODE_DECLARE(symbol, ...) DriverFunction<Status(__VA_ARGS__)> symbol{handle, #symbol};
  GPUNODE_CUDA_FUNCTIONS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE
};
}  // namespace cuda

// Reports the present step, and ends the worker.
[[noreturn]] void give_up(CheckStatus status, const std::string& reason);
// Gives up on an error: as failed if it shows that the GPU or the driver does not work, else as unknown.
void expect_success(std::string_view call, cuda::Status status);

template <class Signature>
Signature* require(const DriverFunction<Signature>& function) {
  if (function.pointer == nullptr)
    give_up(CheckStatus::unknown, std::string("the library has no ") + function.name);
  return function.pointer;
}

// Device memory. It lasts until Card::free_buffers().
struct Buffer {
  cuda::Address address = 0;
  uint64_t bytes = 0;

  template <class T>
  [[nodiscard]] T* as() const {
    return std::bit_cast<T*>(address);
  }
  [[nodiscard]] uint64_t tiles() const { return bytes / kernel::kTileBytes; }
};

constexpr uint64_t whole_tiles(uint64_t bytes) { return bytes / kernel::kTileBytes * kernel::kTileBytes; }

class Card {
 public:
  enum class Mark : uint8_t { origin, start, stop };
  struct Memory {
    size_t free = 0, total = 0;
  };

  Card(const cuda::Library& api, int ordinal, unsigned index);
  void close();

  [[nodiscard]] const cuda::Library& api() const { return *api_; }
  [[nodiscard]] int ordinal() const { return ordinal_; }
  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] cuda::Context context() const { return context_; }
  [[nodiscard]] cuda::Stream stream() const { return stream_; }

  template <class Signature, class... Arguments>
  cuda::Status attempt(const DriverFunction<Signature>& function, Arguments... arguments) const {
    const AnnouncedCall announced = enter(function.name);
    return announced.returned(require(function)(arguments...));
  }
  template <class Signature, class... Arguments>
  void call(const DriverFunction<Signature>& function, Arguments... arguments) const {
    expect_success(function.name, attempt(function, arguments...));
  }

  // 0 if the driver does not say.
  [[nodiscard]] unsigned attribute(unsigned name) const;
  [[nodiscard]] Memory memory() const;
  // Nothing if it does not fit.
  std::optional<Buffer> try_allocate(uint64_t bytes);
  Buffer allocate(uint64_t bytes);
  void free_buffers();

  // These only queue work on the stream.
  void clear(const Buffer& buffer) const;
  void write_pattern(const Buffer& buffer, const kernel::Pattern& pattern);
  void verify_pattern(const Buffer& buffer, const kernel::Pattern& pattern);
  void mark(Mark mark) const;
  // `kernel` is in data/`module`.ptx.
  template <class Job>
  void launch(const char* module, const char* kernel, uint64_t blocks, Job job) {
    launch_with(module, kernel, blocks, &job);
  }
  // For a kernel of data/patterns.ptx, which takes any number of blocks up to `shares`.
  template <class Job>
  void spread(const char* kernel, uint64_t shares, Job job) {
    launch_with("patterns", kernel, std::min(shares, most_blocks_), &job);
  }
  // For a verifying kernel that is about to check this many values.
  kernel::Tally* tally_for(uint64_t values);

  // Until the stream is idle. The parent allows more time for work that moves many bytes over a link.
  void wait(uint64_t link_bytes = 0) const;
  // Until the stream has come to this event.
  void wait_for(cuda::Event event) const;
  [[nodiscard]] double seconds_between(Mark first, Mark last) const;
  [[nodiscard]] double seconds_between(cuda::Event first, cuda::Event last) const;
  // The shortest of `timings` runs of what `queue_work` queues, after one to warm up.
  double best_seconds(unsigned timings, uint64_t link_bytes, const std::function<void()>& queue_work) const;
  void read(void* to, const Buffer& from) const;
  // What the verifying kernels have found since the last call.
  kernel::Tally take_tally();

 private:
  [[nodiscard]] AnnouncedCall enter(const char* call) const;
  void launch_with(const char* module, const char* kernel, uint64_t blocks, void* job);

  const cuda::Library* api_;
  int ordinal_, device_ = 0;
  unsigned index_;
  cuda::Context context_ = nullptr;
  cuda::Stream stream_ = nullptr;
  std::array<cuda::Event, 3> marks_{};
  std::map<std::string_view, cuda::Module> modules_;
  std::map<std::string_view, cuda::Function> kernels_;
  std::vector<Buffer> buffers_;
  Buffer tally_;
  uint64_t most_blocks_ = 0, values_to_check_ = 0;
};

// Gives up unless the verifying kernels have seen this many values.
void expect_checked(const kernel::Tally& tally, uint64_t due);
// "3 words are wrong: at 0x7f12… 0x… was written and 0x… read"
std::string describe_wrong_words(const kernel::Tally& tally);
std::string describe_wrong_numbers(const kernel::Tally& tally);

}  // namespace gpunode
