#pragma once

#include <random>
#include <string>

#include "base/tree.h"

namespace gpunode {

// Damages inputs. The same seed gives the same damage.
class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  std::string mutate_bytes(std::string bytes);
  // Changes values and mostly keeps their types, so that the document gets past its decoder.
  Tree mutate_values(const Tree& tree);
  size_t below(size_t limit) { return random_() % limit; }

 private:
  std::mt19937_64 random_;
};

}  // namespace gpunode
