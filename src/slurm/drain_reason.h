#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "checks/check.h"
#include "knowledge/catalog.h"

namespace gpunode {

// Why gpunode drains a node. The reason outlasts a reboot, so it says what must pass to lift the drain:
//   gpunode[nvlink-down]: TEXT (boot 5d1c0a52) #SEAL
//   gpunode[check memory,nccl standard nccl_busbw]: TEXT #SEAL
struct DrainReason {
  std::string finding;  // doctor's id; "" if tests failed
  Strings tests;
  CheckLevel level = CheckLevel::quick;
  Strings floors;  // that the tests fell below: the figures of minimums, and "baseline"
  std::string text;
  std::string boot;  // see boot_tag(); "" if it is not known

  [[nodiscard]] ClearsBy clears_by() const;
};

// Enough of a boot's id to tell it from another.
inline std::string boot_tag(const std::string& boot_id) { return boot_id.substr(0, 8); }

std::string to_text(const DrainReason& reason);
// Nothing for a reason that someone else wrote, or has edited since.
std::optional<DrainReason> parse_drain_reason(std::string_view text);

// What a node that is drained for `held` should say now; nothing if `held` will do. It never asks less.
std::optional<DrainReason> revise_reason(const DrainReason& held, DrainReason fresh);

}  // namespace gpunode
