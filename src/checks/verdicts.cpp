#include "checks/verdicts.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/format.h"
#include "checks/load/load_verdicts.h"

namespace gpunode {
namespace {

// The shares below which a speed fails. They are wide: GDDR with ECC reaches two thirds of its peak, a switch
// of an older generation halves a link, and power-capped GPUs of one model differ by a tenth. 0 is no test.
struct Floors {
  std::string_view figure, test;
  double of_peak, of_siblings;
};
constexpr std::array<Floors, 8> kFloors = {{{"memory_bandwidth", "bandwidth", 0.5, 0.8},
                                            {"host_to_device", "bandwidth", 0.2, 0.6},
                                            {"device_to_host", "bandwidth", 0.2, 0.6},
                                            {"peer_bandwidth", "bandwidth", 0, 0.7},
                                            {"compute_rate", "compute", 0, 0.7},
                                            {"burn_in_rate", kBurnInTest, 0, 0.8},
                                            {"nccl_busbw", "nccl", 0, 0},
                                            {"nccl_avg_busbw", "nccl", 0, 0}}};

std::string kind_of(const StepResult& one) {
  Strings parts;
  for (const TestedGpu& gpu : one.step.gpus) add_once(parts, gpu.model);
  parts.insert(parts.end(), one.outcome.traits.begin(), one.outcome.traits.end());
  return join(parts);
}

// The median of the others; of two middle ones the faster, so that two slow GPUs do not excuse each other.
std::optional<double> speed_of_siblings(const std::vector<StepResult>& measured, const StepResult& own,
                                        std::string_view name) {
  if (!own.outcome.is_like_siblings) return std::nullopt;
  const std::string kind = kind_of(own);
  std::vector<double> speeds;
  for (const StepResult& other : measured) {
    const Figure* figure = find_figure(other.outcome.figures, name);
    if (&other != &own && figure != nullptr && other.outcome.is_like_siblings && kind_of(other) == kind)
      speeds.push_back(figure->value);
  }
  return median_of(speeds);
}

void judge_figure(const CheckRequest& request, const std::vector<StepResult>& measured, const StepResult& own,
                  const Floors& floors, const Figure& figure, CheckResult& result) {
  const auto is_below = [&](std::optional<double> reference, double share, std::string_view what) {
    if (!reference || figure.value >= share * *reference) return false;
    result.status = CheckStatus::failed;
    result.reason =
        fmt::format("{} is {} {}, {:.0f}% of {} ({})", figure.name, format_figure(figure.value), figure.unit,
                    100 * figure.value / *reference, what, format_figure(*reference));
    return true;
  };
  const auto minimum = request.minimums.find(figure.name);
  if (minimum != request.minimums.end() && is_below(minimum->second, 1, "the minimum")) {
    result.missed_floor = figure.name;
    return;
  }
  if (is_below(speed_of_siblings(measured, own, figure.name), floors.of_siblings, "the node's other GPUs") ||
      is_below(own.outcome.peak, floors.of_peak, "the peak") || !request.baseline)
    return;

  const auto kinds = request.baseline->figures.find(figure.name);
  if (kinds == request.baseline->figures.end()) {
    if (result.reason.empty()) result.reason = "the baseline has no " + figure.name;
  } else if (const auto saved = kinds->second.find(result.kind); saved != kinds->second.end()) {
    if (is_below(saved->second, 1 - request.baseline_tolerance, "the baseline"))
      result.missed_floor = "baseline";
  } else {
    result.status = CheckStatus::unknown;
    result.reason = fmt::format("the baseline has no {} for {}", figure.name, result.kind);
  }
}

void judge_sag(CheckResult& result) {
  const std::string sag = describe_sag(result.timeline);
  if (sag.empty()) return;
  result.status = CheckStatus::failed;
  result.reason = sag;
}

auto place_in_report(const CheckResult& result) {
  const auto place_in = [](const Strings& list, const std::string& item) {
    return std::ranges::find(list, item) - list.begin();
  };
  const bool has_gpus = !result.gpus.empty();
  return std::tuple(place_in(check_test_names(), result.test),
                    place_in({"device", "host", "peer"}, result.part),
                    has_gpus ? result.gpus.front().index : 0, has_gpus ? result.gpus.back().index : 0,
                    has_gpus ? result.gpus.front().uuid : "");
}

std::string sentence_of(const CheckResult& result) {
  if (result.gpus.empty()) return result.test + ": " + result.reason;
  if (result.test == "busy") return name_gpus(result) + ": " + result.reason;
  return fmt::format("{}: {}: {}", name_gpus(result), result.test, result.reason);
}

std::string summary_of_pass(const CheckReport& report) {
  Strings passed;
  for (const CheckResult& result : report.results) {
    if (result.status == CheckStatus::passed) add_once(passed, result.test);
  }
  std::string summary = fmt::format("{} passed on {}", join(passed), count_of(report.gpus.size(), "GPU"));
  for (const CheckResult& result : report.results) {
    if (!has(passed, result.test)) summary += fmt::format("; {} skipped: {}", result.test, result.reason);
  }
  if (report.shared) summary += "; speeds were not judged";
  if (!report.notes.empty()) summary += ", with " + count_of(report.notes.size(), "note");
  return summary;
}

}  // namespace

std::vector<CheckResult> judge_speeds(const CheckRequest& request, const std::vector<StepResult>& measured,
                                      bool is_shared) {
  std::vector<CheckResult> results;
  for (const StepResult& own : measured) {
    CheckResult& result =
        results.emplace_back(CheckResult{.test = own.step.test,
                                         .part = own.step.part,
                                         .status = own.outcome.status,
                                         .reason = own.outcome.reason,
                                         .figures = own.outcome.figures,
                                         .kind = own.outcome.figures.empty() ? "" : kind_of(own),
                                         .timeline = own.timeline});
    for (const TestedGpu& gpu : own.step.gpus) result.gpus.push_back(gpu.as_checked());
    if (is_shared || (result.test == "nccl" && result.gpus.size() == 1)) continue;
    if (result.test == kBurnInTest && result.status != CheckStatus::failed) judge_sag(result);
    for (const Floors& floors : kFloors) {
      const Figure* figure = find_figure(own.outcome.figures, floors.figure);
      if (figure != nullptr && result.status != CheckStatus::failed)
        judge_figure(request, measured, own, floors, *figure, result);
    }
  }
  return results;
}

Strings judged_figure_names() {
  Strings names;
  for (const Floors& floors : kFloors) names.emplace_back(floors.figure);
  return names;
}

std::string_view test_that_measures(std::string_view figure) {
  const auto* found = std::ranges::find(kFloors, figure, &Floors::figure);
  return found != kFloors.end() ? found->test : "";
}

void conclude(CheckReport& report) {
  std::ranges::stable_sort(report.results, {}, place_in_report);
  for (const CheckStatus status :
       {CheckStatus::failed, CheckStatus::unknown, CheckStatus::passed, CheckStatus::skipped}) {
    std::vector<const CheckResult*> alike;
    for (const CheckResult& result : report.results) {
      if (result.status == status) alike.push_back(&result);
    }
    if (alike.empty()) continue;
    // A step that was not run only follows from another.
    const auto cause = std::ranges::find_if(
        alike, [](const CheckResult* one) { return !one->reason.starts_with("not run"); });
    report.status = status;
    report.reason = status == CheckStatus::passed
                        ? summary_of_pass(report)
                        : sentence_of(cause != alike.end() ? **cause : *alike.front());
    if (status != CheckStatus::passed && alike.size() > 1)
      report.reason += fmt::format(" (and {} more)", alike.size() - 1);
    return;
  }
}

}  // namespace gpunode
