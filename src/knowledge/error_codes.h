#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/text.h"
#include "knowledge/signatures.h"

namespace gpunode {

enum class Api : uint8_t { cuda, nvml };

// One row of data/cuda_errors.tsv or data/nvml_errors.tsv.
struct ErrorCode {
  Api api = Api::cuda;
  int number = 0;
  Strings names;        // in CUDA, the driver's and the runtime's
  std::string message;  // as the library words it; may be empty
  std::string meaning;
  Strength strength = Strength::weak;
  Strings causes;  // finding ids, the likeliest first; none for a code that says nothing about the node
};

const std::vector<ErrorCode>& all_error_codes();
const ErrorCode* find_error_code(Api api, int number);

}  // namespace gpunode
