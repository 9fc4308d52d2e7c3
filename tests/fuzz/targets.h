#pragma once

#include <string_view>
#include <vector>

#include "base/text.h"

namespace gpunode {

enum class Outcome : uint8_t { accepted, refused, broke_its_promise };

struct FuzzTarget {
  const char* name;
  Outcome (*run)(std::string_view input);
  Strings seeds;               // each is accepted
  bool mutate_values = false;  // the seeds are JSON, and stay so
  size_t runs = 400;
};

std::vector<FuzzTarget> fuzz_targets();
// Of files that come from other machines and other users. libFuzzer runs these too.
std::vector<FuzzTarget> capture_fuzz_targets();

}  // namespace gpunode
