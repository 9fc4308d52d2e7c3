#pragma once

#include "repair/repair.h"

namespace gpunode {

struct TestVerdict {
  CheckStatus status = CheckStatus::unknown;  // passed, failed or unknown
  std::string reason;                         // for a pass, what could not be tested
};

// The tests that GPUs have to pass before they return to service; `gpus` is empty for all. Their links and
// speeds are tested against up to two fit GPUs, if those are idle.
TestVerdict run_return_tests(const RepairRequest& request, const Snapshot& snapshot, const Strings& gpus);

}  // namespace gpunode
