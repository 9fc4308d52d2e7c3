#include "burn_in/plot.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "burn_in/html.h"
#include "checks/cuda_api.h"
#include "checks/steps.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

constexpr std::array<std::string_view, kQuantities.size()> kPlotTitles = {"Temperature, °C", "Power, W",
                                                                          "Clock, MHz", "Speed, TFLOP/s"};
constexpr uint64_t kSlowdownReasons = nvml::kReasonHardwareSlowdown | nvml::kReasonSoftwareThermal |
                                      nvml::kReasonHardwareThermal | nvml::kReasonPowerBrake;
constexpr unsigned kPlotColours = 8;
constexpr double kPlotLeft = 38;
constexpr double kPlotTop = 16;

// 1, 2 or 5 times a power of ten, for at most five steps.
double round_step(double span) {
  const double power = std::pow(10.0, std::floor(std::log10(span / 5)));
  for (const double factor : {1.0, 2.0, 5.0}) {
    if (span <= 5 * factor * power) return factor * power;
  }
  return 10 * power;
}

std::string colour_of(const CheckResult& result, bool is_among_others) {
  return fmt::format(R"html(style="color:var(--c{})"{})html",
                     is_among_others ? result.gpus.front().index % kPlotColours : 0,
                     is_among_others && result.status == CheckStatus::failed ? R"( class="marked")" : "");
}

class Plot {
 public:
  Plot(const std::vector<const CheckResult*>& results, Quantity quantity, double width)
      : results_(&results), quantity_(quantity), width_(width), bottom_(width * 0.38) {
    Timeline::Range all;
    for (const CheckResult* result : results) {
      all.add(result->timeline.overall(quantity));
      for (const Timeline::Point& point : result->timeline.points()) {
        if (is_shown(point)) seconds_ = std::max(seconds_, point.seconds);
      }
      if (quantity == Quantity::watts)
        limit_ = std::max(limit_, result->timeline.last().limit_watts.value_or(0));
    }
    is_empty_ = all.count == 0;
    // Only a temperature has no natural zero. Elsewhere a cut axis would make noise look like a fault.
    if (quantity == Quantity::celsius) low_ = std::max(std::floor(all.low / 20 - 0.1) * 20, 0.0);
    const double span = std::max(std::max(all.high, limit_) * 1.04 - low_, 1.0);
    step_ = round_step(span);
    steps_ = static_cast<int>(std::ceil(span / step_));
  }

  [[nodiscard]] std::string draw() const {
    if (is_empty_) return {};
    std::string body = (results_->size() == 1 ? pulsed_phase() : "") + value_axis() + time_axis();
    if (limit_ > 0)
      body += fmt::format(R"(<line class="limit" x1="{0}" x2="{1:.1f}" y1="{2:.1f}" y2="{2:.1f}"/>)",
                          kPlotLeft, x(seconds_), y(limit_));
    if (results_->size() == 1) body += slowdowns();
    // A failed GPU's line goes on top.
    for (const bool has_failed : {false, true}) {
      for (const CheckResult* result : *results_) {
        if ((result->status == CheckStatus::failed) == has_failed) body += curve(*result);
      }
    }
    return fmt::format(
        R"(<figure><figcaption>{0}{1}</figcaption><svg role="img" aria-label="{0}" viewBox="0 0 {2:.0f} {3:.0f}">{4}</svg></figure>)",
        kPlotTitles.at(static_cast<size_t>(quantity_)),
        limit_ > 0 ? fmt::format(R"( <span class="faint">(dashed: the limit, {:.0f})</span>)", limit_) : "",
        width_, bottom_ + 20, body);
  }

 private:
  // The pulses of several GPUs would be a tangle.
  [[nodiscard]] bool is_shown(const Timeline::Point& point) const {
    return !point.is_pulsed || results_->size() == 1;
  }
  [[nodiscard]] double x(double seconds) const {
    return kPlotLeft + seconds / seconds_ * (width_ - kPlotLeft - 18);
  }
  [[nodiscard]] double y(double value) const {
    return bottom_ - (value - low_) / (step_ * steps_) * (bottom_ - kPlotTop);
  }

  [[nodiscard]] std::string value_axis() const {
    std::string out;
    for (int at = 0; at <= steps_; ++at) {
      const double value = low_ + at * step_;
      out += fmt::format(
          R"(<line x1="{0}" x2="{1:.1f}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{3}" y="{4:.1f}" text-anchor="end">{5:g}</text>)",
          kPlotLeft, x(seconds_), y(value), kPlotLeft - 5, y(value) + 4, value);
    }
    return out;
  }

  [[nodiscard]] std::string time_axis() const {
    const auto [unit, name] = seconds_ > 5 * 3600 ? std::pair(3600.0, "h")
                              : seconds_ > 300    ? std::pair(60.0, "min")
                                                  : std::pair(1.0, "s");
    const double step = round_step(seconds_ / unit * 0.95);
    std::string out;
    for (int at = 0; at * step * unit <= seconds_ * 1.01; ++at) {
      out += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="middle">{:g} {}</text>)",
                         x(at * step * unit), bottom_ + 16, at * step, name);
    }
    return out;
  }

  [[nodiscard]] std::string pulsed_phase() const {
    const std::vector<Timeline::Point>& points = results_->front()->timeline.points();
    const auto first = std::ranges::find(points, true, &Timeline::Point::is_pulsed);
    if (first == points.end()) return {};
    const double start = first->seconds;
    return fmt::format(
        R"(<rect x="{0:.1f}" y="0" width="{1:.1f}" height="{2:.1f}"/><text x="{3:.1f}" y="11">pulsed</text>)",
        x(start), x(seconds_) - x(start), bottom_, x(start) + 4);
  }

  [[nodiscard]] std::string slowdowns() const {
    const std::vector<Timeline::Point>& points = results_->front()->timeline.points();
    std::string out;
    for (size_t at = 0; at < points.size(); ++at) {
      if ((points[at].clock_reasons & kSlowdownReasons) == 0) continue;
      const double end = at + 1 < points.size() ? points[at + 1].seconds : seconds_;
      out += fmt::format(R"(<rect class="slowed" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="4"/>)",
                         x(points[at].seconds), bottom_ - 4, x(end) - x(points[at].seconds) + 0.7);
    }
    return out;
  }

  [[nodiscard]] std::string curve(const CheckResult& result) const {
    std::string means;
    std::string extremes;
    for (const Timeline::Point& point : result.timeline.points()) {
      const Timeline::Range& range = point.of(quantity_);
      if (range.count == 0 || !is_shown(point)) continue;
      const auto place = [&](double value) {
        return fmt::format("{:.1f},{:.1f} ", x(point.seconds), y(value));
      };
      means += place(range.mean());
      extremes.insert(0, place(range.low)).append(place(range.high));
    }
    const bool is_alone = results_->size() == 1;
    return fmt::format(R"(<g {}><title>{}</title>{}<polyline points="{}"/></g>)",
                       colour_of(result, !is_alone), html_text(name_gpus(result)),
                       is_alone ? fmt::format(R"(<polygon points="{}"/>)", extremes) : "", means);
  }

  const std::vector<const CheckResult*>* results_;
  Quantity quantity_;
  double width_, bottom_;
  double seconds_ = 0.1, limit_ = 0, low_ = 0, step_ = 1;
  int steps_ = 1;
  bool is_empty_ = true;
};

}  // namespace

std::string plot_timelines(const std::vector<const CheckResult*>& results, Quantity quantity, double width) {
  return Plot(results, quantity, width).draw();
}

std::string plot_legend(const std::vector<const CheckResult*>& results) {
  std::string out;
  for (const CheckResult* result : results) {
    out += fmt::format("<span {}>━ {}{}</span> ", colour_of(*result, true), html_text(name_gpus(*result)),
                       result->status == CheckStatus::failed ? " (failed)" : "");
  }
  return fmt::format(R"(<p class="legend">{}</p>)", out);
}

}  // namespace gpunode
