#include "checks/steps.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace gpunode {

std::string name_gpus(const CheckResult& result) {
  Strings indexes;
  for (const CheckedGpu& gpu : result.gpus) {
    const bool is_instance = gpu.uuid.starts_with("MIG-");
    indexes.push_back(std::to_string(gpu.index) + (is_instance ? " (" + gpu.uuid.substr(0, 12) + ")" : ""));
  }
  if (result.part == "peer") return "GPU " + join(indexes, " to GPU ");
  return (indexes.size() == 1 ? "GPU " : "GPUs ") + join(indexes);
}

std::string format_figure(double value) {
  return value >= 100 || value == std::floor(value) ? fmt::format("{:.0f}", value)
                                                    : fmt::format("{:.3g}", value);
}

const Figure* find_figure(const std::vector<Figure>& figures, std::string_view name) {
  const auto found = std::ranges::find(figures, name, &Figure::name);
  return found != figures.end() ? &*found : nullptr;
}

}  // namespace gpunode
