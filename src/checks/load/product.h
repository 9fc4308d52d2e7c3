#pragma once

#include <vector>

#include "checks/card.h"

namespace gpunode {

// A matrix product that can be repeated, with each result verified on the GPU.
class Product {
 public:
  enum class Operands : uint8_t {
    small_integers,  // the CPU's result is exact
    // They switch more transistors, and so draw more power. The GPU rounds in its own way, so its first
    // result has to be close to the CPU's, and all others have to equal it.
    random_bits,
  };

  Product(Card& card, Operands operands);

  [[nodiscard]] bool uses_tensor_cores() const { return kernel_.uses_tensor_cores; }
  [[nodiscard]] unsigned size() const { return size_; }
  [[nodiscard]] uint64_t values() const { return uint64_t{size_} * size_; }
  [[nodiscard]] double teraflop() const { return 2e-12 * static_cast<double>(values()) * size_; }

  // These only queue work on the stream.
  void multiply();
  void verify(kernel::Tally* tally);

 private:
  struct Kernel {
    const char *module, *name;
    bool uses_tensor_cores;
  };
  static Kernel kernel_for(const Card& card);

  [[nodiscard]] kernel::OperandJob operand_job(unsigned period) const;
  Buffer write_operand(unsigned period);
  std::vector<float> expected_values();

  Card* card_;
  Operands operands_;
  Kernel kernel_;
  unsigned size_;
  Buffer a_, b_, c_, expected_;
};

}  // namespace gpunode
