#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/fields.h"

namespace gpunode {

// One reading of a GPU under load.
struct LoadSample {
  double seconds = 0;  // since its load began
  bool is_pulsed = false;
  std::optional<double> celsius, watts, megahertz, limit_watts;
  std::optional<double> teraflops;  // of the products that ended since the last sample
  std::optional<uint64_t> clock_reasons;
  GPUNODE_FIELDS(seconds, is_pulsed, celsius, watts, megahertz, limit_watts, teraflops, clock_reasons)
};

enum class Quantity : uint8_t { celsius, watts, megahertz, teraflops };
constexpr auto names_of(Quantity /*quantity*/) {
  return std::to_array<std::string_view>({"celsius", "watts", "megahertz", "teraflops"});
}
constexpr std::array kQuantities = {Quantity::celsius, Quantity::watts, Quantity::megahertz,
                                    Quantity::teraflops};

// Any number of samples in bounded memory: neighbours are merged, and keep their extremes.
class Timeline {
 public:
  static constexpr size_t kMostPoints = 240;

  struct Range {
    double low = 0, high = 0, sum = 0;
    uint64_t count = 0;

    void add(const Range& other);
    [[nodiscard]] double mean() const { return sum / static_cast<double>(count); }
  };
  struct Point {
    double seconds = 0;  // of its first sample
    bool is_pulsed = false;
    uint64_t samples = 0, clock_reasons = 0;
    std::array<Range, kQuantities.size()> ranges{};

    [[nodiscard]] const Range& of(Quantity quantity) const {
      return ranges.at(static_cast<size_t>(quantity));
    }
  };

  void add(const LoadSample& sample);

  [[nodiscard]] const std::vector<Point>& points() const { return points_; }
  [[nodiscard]] const LoadSample& last() const { return last_; }
  [[nodiscard]] uint64_t samples() const { return samples_; }
  // How many samples had this bit among NVML's reasons for a lower clock.
  [[nodiscard]] uint64_t samples_with(uint64_t reason) const;
  [[nodiscard]] Range overall(Quantity quantity) const;
  // The points' means under the steady load, in order.
  [[nodiscard]] std::vector<double> steady(Quantity quantity) const;

 private:
  void append(const Point& point);

  std::vector<Point> points_;
  LoadSample last_;
  uint64_t samples_ = 0, samples_per_point_ = 1;
  std::map<uint64_t, uint64_t> reasons_;
};

// Of two middle values the higher. Nothing for no values.
std::optional<double> median_of(std::vector<double> values);

}  // namespace gpunode
