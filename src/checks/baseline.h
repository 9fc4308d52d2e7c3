#pragma once

#include <string_view>

#include "checks/check.h"

// The file gpunode.baseline/1.
namespace gpunode {

// The lowest of each speed among the results of each kind. It fails unless the report passed and has speeds.
[[nodiscard]] Result<Tree> baseline_to_json(const CheckReport& report);
[[nodiscard]] Result<CheckBaseline> parse_baseline(std::string_view bytes);

}  // namespace gpunode
