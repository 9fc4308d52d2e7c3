#include "checks/baseline.h"

#include <algorithm>
#include <cmath>

#include "base/documents.h"
#include "base/format.h"

namespace gpunode {
namespace {

constexpr std::string_view kBaselineSchema = "gpunode.baseline/1";

}  // namespace

Result<Tree> baseline_to_json(const CheckReport& report) {
  if (report.status != CheckStatus::passed) return fail("only a run that passed can be a baseline");
  if (report.shared) return fail("a run on GPUs that are in use cannot be a baseline");
  const Strings judged = judged_figure_names();
  Tree figures = Tree::object();
  for (const CheckResult& result : report.results) {
    for (const Figure& figure : result.figures) {
      if (!has(judged, figure.name) || figure.value <= 0) continue;
      Tree& lowest = figures.at(figure.name).at(result.kind);
      lowest = std::min(figure.value, lowest.number().value_or(figure.value));
    }
  }
  if (figures.members().empty()) return fail("these tests measure no speed");
  return Tree::object({{"schema", kBaselineSchema},
                       {"node", report.node},
                       {"driver_version", report.driver_version},
                       {"measured", format_time(report.started)},
                       {"level", name_of(report.level)},
                       {"figures", figures}});
}

Result<CheckBaseline> parse_baseline(std::string_view bytes) {
  const Result<Tree> document = parse_json(bytes);
  if (!document) return fail(document.error());
  const std::string& schema = (*document)["schema"].text();
  if (schema != kBaselineSchema) {
    return fail(
        schema.starts_with("gpunode.baseline/")
            ? fmt::format("it is a {}, and this gpunode reads {}", shorten(schema, 40), kBaselineSchema)
            : "it is not a baseline; `gpunode check --save-baseline FILE` writes one");
  }
  const std::optional<CheckLevel> level = check_level_named((*document)["level"].text());
  if (!level) return fail("at /level: expected quick, standard or long");
  CheckBaseline baseline{.level = *level};
  const Tree& figures = (*document)["figures"];
  if (figures.members().empty()) return fail("at /figures: expected an object of figures");
  for (const auto& [name, kinds] : figures.members()) {
    if (!has(judged_figure_names(), name))
      return fail(
          fmt::format("at /figures: '{}' is not one of {}", shorten(name, 40), join(judged_figure_names())));
    if (kinds.members().empty())
      return fail(fmt::format("at /figures/{}: expected an object of speeds", name));
    for (const auto& [kind, value] : kinds.members()) {
      const double speed = value.number().value_or(0);
      if (speed <= 0 || !std::isfinite(speed))
        return fail(fmt::format("at /figures/{}/{}: expected a number above 0", name, shorten(kind, 80)));
      baseline.figures[name][kind] = speed;
    }
  }
  return baseline;
}

}  // namespace gpunode
