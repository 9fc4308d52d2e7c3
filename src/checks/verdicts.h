#pragma once

#include <vector>

#include "checks/steps.h"

// From what was measured to a report. These are pure functions.
namespace gpunode {

// Judges the speeds against the operator's minimums, the peak, the node's other GPUs and the baseline.
// The results are in the order of `measured`. On shared GPUs no speed is judged.
std::vector<CheckResult> judge_speeds(const CheckRequest& request, const std::vector<StepResult>& measured,
                                      bool is_shared = false);
// Sorts the results, and derives the report's status and reason from them.
void conclude(CheckReport& report);

// "" for a figure that is not judged.
std::string_view test_that_measures(std::string_view figure);

}  // namespace gpunode
