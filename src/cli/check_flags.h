#pragma once

#include <string>

#include "checks/check.h"
#include "cli/options.h"

// What to test and how to judge it: the flags that `check` and the Slurm hooks share.
namespace gpunode {

struct TestChoices {
  CheckRequest request;
  Strings minimums;
  std::string level = "quick", baseline;
};

// `usual` names the default tests, for the help. Returns the argument that takes the tests' names.
Flag declare_tests(Arguments command, TestChoices& choices, std::string_view usual,
                   const Strings& names = check_test_names());
// --duration, for a burn-in.
void declare_duration(Arguments command, CheckRequest& request);
// Adds the Slurm job, its GPUs and the NCCL settings from the environment. Any error is a usage error.
[[nodiscard]] Result<CheckRequest> request_for_tests(const TestChoices& choices, const NodeOptions& node);

}  // namespace gpunode
