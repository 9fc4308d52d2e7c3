#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checks/check.h"

namespace gpunode {

// Why gpunode drains a node. Slurm's reason is its only memory, so it says what must pass to lift the drain:
//   gpunode[nvlink-down]: TEXT #SEAL
//   gpunode[check memory,nccl standard nccl_busbw]: TEXT #SEAL
struct DrainReason {
  std::string finding;  // doctor's id; "" if tests failed
  Strings tests;
  CheckLevel level = CheckLevel::quick;
  Strings floors;  // that the tests fell below: the figures of minimums, and "baseline"
  std::string text;
};

std::string to_text(const DrainReason& reason);
// Nothing for a reason that someone else wrote, or has edited since.
std::optional<DrainReason> parse_drain_reason(std::string_view text);

// Whether this finding can vanish while its fault stays: a kernel log wraps, and a hang comes and goes.
bool is_fleeting(std::string_view finding);
// What a node that is drained for `held` should say now; nothing if `held` will do. It never asks less.
std::optional<DrainReason> revise_reason(const DrainReason& held, DrainReason fresh);

}  // namespace gpunode
