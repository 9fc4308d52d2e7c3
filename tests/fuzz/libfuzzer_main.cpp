#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "targets.h"

namespace {

// FUZZ_TARGET names it.
const gpunode::FuzzTarget& chosen_target() {
  static const std::vector<gpunode::FuzzTarget> targets = gpunode::capture_fuzz_targets();
  const char* name = std::getenv("FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe): nothing sets a variable
  const auto found =
      std::ranges::find(targets, std::string_view(name != nullptr ? name : ""), &gpunode::FuzzTarget::name);
  if (found != targets.end()) return *found;
  std::cerr << "Set FUZZ_TARGET to one of:";
  for (const gpunode::FuzzTarget& target : targets) std::cerr << ' ' << target.name;
  std::cerr << '\n';
  std::_Exit(2);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names

// Puts the seeds into the corpus, which is the last argument.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  for (int number = 0; const std::string& seed : chosen_target().seeds) {
    if (std::filesystem::is_directory(corpus))
      std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static const gpunode::FuzzTarget& target = chosen_target();
  if (target.run({data, size}) == gpunode::Outcome::broke_its_promise) std::abort();
  return 0;
}

// NOLINTEND(readability-identifier-naming)
