#pragma once

#include <string>
#include <vector>

#include "checks/check.h"

namespace gpunode {

// A figure with inline SVG, or "" if no result has this quantity. A single result also shows its pulses, its
// extremes and when it was slowed. `width` is in pixels, at the page's full width.
std::string plot_timelines(const std::vector<const CheckResult*>& results, Quantity quantity, double width);
std::string plot_legend(const std::vector<const CheckResult*>& results);

}  // namespace gpunode
