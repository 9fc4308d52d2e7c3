#pragma once

#include <string>

#include "checks/check.h"

// How results read, in the terminal and on the page. The text is not escaped.
namespace gpunode {

// "bandwidth host"
std::string name_test(const CheckResult& result);
// "GPU 3", or "8 GPUs" for NCCL
std::string name_place(const CheckResult& result);
// A pass shows its figures, and any other result its reason.
std::string describe_result(const CheckResult& result);
// "8 × NVIDIA H100 80GB HBM3"
Strings count_models(const CheckReport& report);

}  // namespace gpunode
