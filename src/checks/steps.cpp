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

Tree outcome_to_tree(const Outcome& outcome) {
  Tree figures = Tree::List();
  for (const Figure& figure : outcome.figures)
    figures.push(Tree::object({{"name", figure.name}, {"value", figure.value}, {"unit", figure.unit}}));
  return Tree::object({{"status", static_cast<int>(outcome.status)},
                       {"reason", outcome.reason},
                       {"figures", figures},
                       {"traits", outcome.traits},
                       {"is_like_siblings", outcome.is_like_siblings},
                       {"peak", outcome.peak}});
}

Outcome outcome_from_tree(const Tree& tree) {
  const int64_t status = tree["status"].integer().value_or(static_cast<int>(CheckStatus::unknown));
  Outcome outcome{.status = static_cast<CheckStatus>(status),
                  .reason = tree["reason"].text(),
                  .traits = tree["traits"].texts(),
                  .is_like_siblings = tree["is_like_siblings"].boolean() == true,
                  .peak = tree["peak"].number()};
  for (const Tree& figure : tree["figures"].items())
    outcome.figures.push_back(
        {figure["name"].text(), figure["value"].number().value_or(0), figure["unit"].text()});
  return outcome;
}

}  // namespace gpunode
