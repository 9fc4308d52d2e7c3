#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpunode {

enum class Outcome : uint8_t { accepted, refused, broke_its_promise };

struct FuzzTarget {
  const char* name;
  Outcome (*run)(std::string_view input);
  Strings seeds;               // the target must accept each
  bool mutate_values = false;  // the seeds are JSON, and only their values are mutated
  size_t runs = 400;
};

std::vector<FuzzTarget> fuzz_targets();
// The parsers of files that come from other machines and other users. libFuzzer runs these too.
std::vector<FuzzTarget> capture_fuzz_targets();
// The messages of `check network`.
std::vector<FuzzTarget> network_fuzz_targets();

}  // namespace gpunode
