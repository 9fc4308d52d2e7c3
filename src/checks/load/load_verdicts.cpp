#include "checks/load/load_verdicts.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "checks/cuda_api.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

// A healthy GPU at its power limit loses some speed as it warms up.
constexpr double kLeastShareOfEarlierSpeed = 0.8;
constexpr double kPercentNearPowerLimit = 90;

void add_load_figures(const Timeline& timeline, bool is_burn_in, std::vector<Figure>& figures) {
  const auto add = [&](const char* name, std::optional<double> value, const char* unit) {
    if (value) figures.push_back({name, *value, unit});
  };
  const auto highest = [&](Quantity quantity) {
    const Timeline::Range range = timeline.overall(quantity);
    return range.count > 0 ? std::optional(range.high) : std::nullopt;
  };
  add("clock", median_of(timeline.steady(Quantity::megahertz)), "MHz");
  add("highest_temperature", highest(Quantity::celsius), "C");
  add("highest_power", highest(Quantity::watts), "W");
  if (!is_burn_in) return;
  const std::optional<double> watts = median_of(timeline.steady(Quantity::watts));
  const std::optional<double> limit = timeline.last().limit_watts;
  // In a very short run, no batch may have ended by the last steady sample.
  const std::optional<double> rate = median_of(timeline.steady(Quantity::teraflops));
  add("burn_in_rate", rate ? rate : highest(Quantity::teraflops), "TFLOP/s");
  add("duration", timeline.last().seconds, "s");
  add("steady_power", watts, "W");
  add("power_limit", limit, "W");
  if (watts && limit && *limit > 0) add("power_limit_reached", 100 * *watts / *limit, "%");
}

// A power cap is how a healthy GPU runs at full load, and one sample of a slowdown means nothing. A burn-in
// is for accepting hardware, and so allows less.
void judge_throttling(const StepResult& measured, bool is_burn_in, Outcome& outcome) {
  const Timeline& timeline = measured.timeline;
  const auto lasts = [&](uint64_t reason, double share_in_burn_in) {
    const auto count = static_cast<double>(timeline.samples_with(reason));
    return count >= 2 &&
           count >= (is_burn_in ? share_in_burn_in : 0.25) * static_cast<double>(timeline.samples());
  };
  // The last also shows for a moment when the clocks change, as they do with each pulse.
  const char* cause = lasts(nvml::kReasonHardwareThermal, 0)      ? "heat"
                      : lasts(nvml::kReasonPowerBrake, 0)         ? "the power brake"
                      : lasts(nvml::kReasonHardwareSlowdown, 0.1) ? "heat or its power supply"
                                                                  : nullptr;
  if (cause != nullptr) {
    outcome.status = CheckStatus::failed;
    outcome.reason = fmt::format("under load the hardware cut its clock because of {}", cause);
  } else if (outcome.status == CheckStatus::passed && lasts(nvml::kReasonSoftwareThermal, 0)) {
    outcome.reason = "under load the driver lowered its clock because of heat";
    // Cards for desktops are meant to run at their temperature target.
    const std::string& model = measured.step.gpus.front().model;
    const bool is_for_desktops =
        contains(model, "RTX") || contains(model, "GeForce") || contains(model, "TITAN");
    if (is_burn_in && !is_for_desktops && lasts(nvml::kReasonSoftwareThermal, 0.1))
      outcome.status = CheckStatus::failed;
  }
}

}  // namespace

void judge_load(StepResult& measured) {
  const bool is_burn_in = measured.step.test == kBurnInTest;
  Outcome& outcome = measured.outcome;
  if (measured.timeline.samples() == 0 || (!is_burn_in && outcome.status != CheckStatus::passed)) return;
  add_load_figures(measured.timeline, is_burn_in, outcome.figures);
  if (outcome.status != CheckStatus::passed)
    outcome.reason +=
        fmt::format(", {} into the load", format_duration(std::llround(measured.timeline.last().seconds)));
  if (outcome.status != CheckStatus::failed) judge_throttling(measured, is_burn_in, outcome);
}

std::string describe_sag(const Timeline& timeline) {
  constexpr size_t kMostParts = 10;
  constexpr size_t kLeastPointsInPart = 3;
  const std::vector<double> rates = timeline.steady(Quantity::teraflops);
  const size_t parts = std::min(kMostParts, rates.size() / kLeastPointsInPart);
  const auto start_of = [&](size_t part) {
    return rates.begin() + static_cast<ptrdiff_t>(part * rates.size() / parts);
  };
  double best = 0;
  for (size_t part = 0; part < parts; ++part) {
    const double rate = median_of({start_of(part), start_of(part + 1)}).value_or(0);
    if (rate < kLeastShareOfEarlierSpeed * best)
      return fmt::format("its speed sagged from {} to {} TFLOP/s", format_figure(best), format_figure(rate));
    best = std::max(best, rate);
  }
  return {};
}

void note_weak_loads(CheckReport& report) {
  for (const CheckResult& result : report.results) {
    if (result.test != kBurnInTest || result.status != CheckStatus::passed) continue;
    if (!result.timeline.last().clock_reasons)
      report.notes.push_back(name_gpus(result) +
                             ": NVML does not say why it lowers the clock, so throttling was not checked");
    const Figure* share = find_figure(result.figures, "power_limit_reached");
    if (share == nullptr) {
      report.notes.push_back(name_gpus(result) +
                             ": NVML gives no power or no limit, so the load's strength is unknown");
    } else if (share->value < kPercentNearPowerLimit) {
      report.notes.push_back(
          fmt::format("{}: the load reached only {:.0f}% of the power limit, so its cooling and supply were "
                      "not fully tested",
                      name_gpus(result), std::floor(share->value)));
    }
  }
}

}  // namespace gpunode
