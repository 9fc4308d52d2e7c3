#include <algorithm>
#include <array>
#include <cmath>

#include "checks/check.h"
#include "diagnose/report_json.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, 3> kLevelNames = {"quick", "standard", "long"};
constexpr std::array<std::string_view, 3> kIfBusyNames = {"skip", "fail", "wait"};

template <class Enum>
std::optional<Enum> enum_named(const std::array<std::string_view, 3>& names, std::string_view name) {
  const auto* const found = std::ranges::find(names, name);
  return found != names.end() ? std::optional(static_cast<Enum>(found - names.begin())) : std::nullopt;
}

// More digits than a measurement has would only be noise.
Tree rounded(double value) {
  if (value == std::floor(value) && std::abs(value) < 1e15) return static_cast<int64_t>(value);
  const double scale = std::pow(10.0, std::max(4 - std::floor(std::log10(std::abs(value))), 0.0));
  return std::round(value * scale) / scale;
}

Tree checked_gpus_to_json(const std::vector<CheckedGpu>& gpus) {
  Tree list = Tree::List();
  for (const CheckedGpu& gpu : gpus) {
    list.push(Tree::object({{"index", gpu.index},
                            {"uuid", Tree::text_or_null(gpu.uuid)},
                            {"address", Tree::text_or_null(gpu.address)},
                            {"model", Tree::text_or_null(gpu.model)}}));
  }
  return list;
}

void add_chain(const ChainOutcome& chain, Tree& result) {
  Tree causes = Tree::List();
  for (const ChainCause& cause : chain.causes) {
    causes.push(Tree::object({{"id", cause.id},
                              {"summary", cause.summary},
                              {"confirmed", cause.is_confirmed},
                              {"fix", steps_to_json(cause.fix)}}));
  }
  result.append("request", Tree::text_or_null(chain.request));
  result.append("link", chain.broken_link ? Tree(name_of(*chain.broken_link)) : Tree());
  result.append("error", Tree::text_or_null(chain.error));
  result.append("causes", causes);
}

Tree result_to_json(const CheckResult& result) {
  Tree figures = Tree::List();
  for (const Figure& figure : result.figures)
    figures.push(
        Tree::object({{"name", figure.name}, {"value", rounded(figure.value)}, {"unit", figure.unit}}));
  Tree object = Tree::object({{"test", result.test},
                              {"part", Tree::text_or_null(result.part)},
                              {"gpus", checked_gpus_to_json(result.gpus)},
                              {"status", name_of(result.status)},
                              {"reason", Tree::text_or_null(result.reason)},
                              {"kind", Tree::text_or_null(result.kind)},
                              {"figures", figures}});
  if (result.test == kContainerTest) add_chain(result.chain, object);
  return object;
}

}  // namespace

Strings check_test_names() { return {"cuda", "memory", "bandwidth", "compute", "nccl"}; }

std::string_view name_of(CheckLevel level) { return kLevelNames.at(static_cast<size_t>(level)); }

std::optional<CheckLevel> check_level_named(std::string_view name) {
  return enum_named<CheckLevel>(kLevelNames, name);
}

std::optional<IfBusy> if_busy_named(std::string_view name) { return enum_named<IfBusy>(kIfBusyNames, name); }

Tree check_to_json(const CheckReport& report) {
  Strings models;
  for (const CheckedGpu& gpu : report.gpus) add_once(models, gpu.model);
  std::ranges::sort(models);
  Tree results = Tree::List();
  for (const CheckResult& result : report.results) results.push(result_to_json(result));
  return Tree::object({{"schema", "gpunode.check/1"},
                       {"status", name_of(report.status)},
                       {"reason", report.reason},
                       {"busy", report.busy},
                       {"node", Tree::text_or_null(report.node)},
                       {"driver_version", Tree::text_or_null(report.driver_version)},
                       {"gpu_model", Tree::text_or_null(join(models))},
                       {"level", name_of(report.level)},
                       {"started", report.started},
                       {"seconds", rounded(report.seconds)},
                       {"gpus", checked_gpus_to_json(report.gpus)},
                       {"results", results}});
}

int exit_code_of(CheckStatus status) {
  if (status == CheckStatus::failed) return 1;
  return status == CheckStatus::unknown ? 3 : 0;
}

}  // namespace gpunode
