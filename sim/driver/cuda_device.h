#pragma once

#include <array>
#include <cstddef>

#include "answers.h"
#include "cuda_load.h"

// A simulated GPU. Work runs on the CPU as it is queued, and advances the GPU's own modelled clock. The
// object also serves as the GPU's context and its only stream. libnccl calls the exported members too.
namespace sim {

class __attribute__((visibility("default"))) Device {
 public:
  static constexpr size_t kMemory = size_t{8} << 20U;

  // sim/gpusim/cuda.py writes these. Speeds are in millions of bytes, or of operations, a second.
  struct Properties {
    int major = 0, minor = 0;
    bool integrated = false, prohibited = false, has_peer_access = false;
    int bus_bits = 0, memory_kilohertz = 0;
    double memory_speed = 0, host_speed = 0, peer_speed = 0, compute_speed = 0;
    bool has_stuck_bit = false;
    unsigned kernel_error = 0;
  };

  void describe(Handle handle);
  [[nodiscard]] Handle handle() const { return handle_; }
  [[nodiscard]] const Properties& properties() const { return properties_; }
  // Whether the node's description gives this kind of work a flaw: "spoils" (corrupts), "hangs" or "ignores".
  [[nodiscard]] bool has_flaw(const char* flaw, const char* work) const;

  [[nodiscard]] size_t free_bytes() const { return kMemory - used_; }
  // Returns null if it does not fit. The memory is filled with garbage, and followed by a guard page.
  void* allocate(size_t bytes);
  bool release(void* address);
  [[nodiscard]] bool owns(const void* address, size_t bytes) const;

  // Call it after `work` has written `output`. Advances the clock by `amount` at `speed`, and applies the
  // GPU's flaws.
  void finish(const char* work, void* output, double amount, double speed);
  void fail_context(unsigned error) { error_ = error; }
  // Waits for all work, or for so many products and what was queued with them.
  unsigned synchronize() { return synchronize(products_); }
  unsigned synchronize(unsigned long products);
  // The GPU is under load from a matrix product's launch until it has been waited for.
  void begin_product();
  [[nodiscard]] unsigned long products() const { return products_; }
  Load load();
  [[nodiscard]] double now() const { return seconds_; }
  [[nodiscard]] unsigned synchronizations() const { return synchronizations_; }

 private:
  struct Block {
    char* start = nullptr;
    size_t bytes = 0;
  };

  Handle handle_ = 0;
  Properties properties_;
  std::array<Block, 64> blocks_{};
  size_t used_ = 0;
  char* stuck_byte_ = nullptr;
  double seconds_ = 0;
  unsigned synchronizations_ = 0, error_ = 0;
  bool is_hung_ = false;
  unsigned long products_ = 0;
  Load load_;
  unsigned long long load_time_ = 0;
};

}  // namespace sim
