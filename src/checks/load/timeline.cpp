#include "checks/load/timeline.h"

#include <algorithm>
#include <utility>

namespace gpunode {

void Timeline::Range::add(const Range& other) {
  if (other.count == 0) return;
  low = count == 0 ? other.low : std::min(low, other.low);
  high = count == 0 ? other.high : std::max(high, other.high);
  sum += other.sum;
  count += other.count;
}

void Timeline::add(const LoadSample& sample) {
  const auto range = [](std::optional<double> value) {
    return value ? Range{*value, *value, *value, 1} : Range();
  };
  const uint64_t reasons = sample.clock_reasons.value_or(0);
  last_ = sample;
  ++samples_;
  for (uint64_t bit = 1; bit != 0 && bit <= reasons; bit <<= 1U) {
    if ((reasons & bit) != 0) ++reasons_[bit];
  }
  append({.seconds = sample.seconds,
          .is_pulsed = sample.is_pulsed,
          .samples = 1,
          .clock_reasons = reasons,
          .ranges = {range(sample.celsius), range(sample.watts), range(sample.megahertz),
                     range(sample.teraflops)}});
  if (points_.size() <= kMostPoints) return;
  samples_per_point_ *= 2;
  for (const Point& point : std::exchange(points_, {})) append(point);
}

void Timeline::append(const Point& point) {
  if (points_.empty() || points_.back().is_pulsed != point.is_pulsed ||
      points_.back().samples + point.samples > samples_per_point_) {
    points_.push_back(point);
    return;
  }
  Point& merged = points_.back();
  merged.samples += point.samples;
  merged.clock_reasons |= point.clock_reasons;
  for (size_t at = 0; at < merged.ranges.size(); ++at) merged.ranges.at(at).add(point.ranges.at(at));
}

uint64_t Timeline::samples_with(uint64_t reason) const {
  const auto found = reasons_.find(reason);
  return found != reasons_.end() ? found->second : 0;
}

Timeline::Range Timeline::overall(Quantity quantity) const {
  Range all;
  for (const Point& point : points_) all.add(point.of(quantity));
  return all;
}

std::vector<double> Timeline::steady(Quantity quantity) const {
  std::vector<double> means;
  for (const Point& point : points_) {
    if (!point.is_pulsed && point.of(quantity).count > 0) means.push_back(point.of(quantity).mean());
  }
  return means;
}

std::optional<double> median_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace gpunode
