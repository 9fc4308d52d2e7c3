#pragma once

#include <functional>
#include <string>

#include "snapshot/collect.h"
#include "validate/parts.h"

// Tries a part until it is ready, and keeps the GPU Operator's readiness file true.
namespace gpunode {

struct ValidateRequest {
  NodePart part = NodePart::driver;
  CollectRequest scan;  // its timeout is for all attempts together
  std::string kubelet_root;
  std::string ready_directory;      // "" to leave the readiness file alone
  std::optional<Seconds> interval;  // between attempts; none for a single attempt
  std::function<void(const std::string&)> on_new_obstacle;
};

struct ValidateOutcome {
  Validation validation;
  std::string ready_file;  // if it was written
  std::string file_error, policy_error;
};

ValidateOutcome validate(const Host& host, const ValidateRequest& request);

// Without evidence, whose times and counts change while the cause does not.
std::string explain_in_a_line(const Validation& validation);

}  // namespace gpunode
