#include "checks/wording.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "checks/steps.h"

namespace gpunode {
namespace {

struct ShownFigure {
  std::string_view name, label;
};
constexpr auto kShownFigures = std::to_array<ShownFigure>({{"memory_tested", "tested "},
                                                           {"patterns", "patterns "},
                                                           {"memory_bandwidth", ""},
                                                           {"memory_peak", "peak "},
                                                           {"host_to_device", "to GPU "},
                                                           {"device_to_host", "from GPU "},
                                                           {"peer_bandwidth", ""},
                                                           {"compute_rate", ""},
                                                           {"burn_in_rate", ""},
                                                           {"clock", ""},
                                                           {"highest_temperature", ""},
                                                           {"highest_power", ""},
                                                           {"power_limit_reached", "load "},
                                                           {"nccl_busbw", "busbw "},
                                                           {"nccl_avg_busbw", "average "},
                                                           {"largest_message", "up to "}});

}  // namespace

std::string name_test(const CheckResult& result) {
  return result.part.empty() ? result.test : result.test + " " + result.part;
}

std::string name_place(const CheckResult& result) {
  return result.test == "nccl" && result.gpus.size() > 2 ? count_of(result.gpus.size(), "GPU")
                                                         : name_gpus(result);
}

std::string describe_result(const CheckResult& result) {
  Strings parts;
  for (const ShownFigure& shown : kShownFigures) {
    const Figure* figure = find_figure(result.figures, shown.name);
    if (figure == nullptr || result.status != CheckStatus::passed) continue;
    const std::string amount = figure->unit == "%"
                                   ? fmt::format("{:.0f}% of the limit", std::floor(figure->value))
                               : figure->unit == "bytes" ? format_bytes(static_cast<uint64_t>(figure->value))
                                                         : format_figure(figure->value) + " " + figure->unit;
    parts.push_back(fmt::format("{}{}", shown.label, trim(amount)));
  }
  const std::string figures = join(parts);
  return figures + (figures.empty() || result.reason.empty() ? "" : "; ") + result.reason;
}

Strings count_models(const CheckReport& report) {
  Strings counts;
  for (const CheckedGpu& gpu : report.gpus) {
    if (!gpu.model.empty())
      add_once(counts, fmt::format("{} × {}", std::ranges::count(report.gpus, gpu.model, &CheckedGpu::model),
                                   gpu.model));
  }
  return counts;
}

}  // namespace gpunode
