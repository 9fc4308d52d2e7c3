#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/format.h"
#include "checks/session.h"

namespace gpunode {
namespace {

using kernel::kColumnPeriod;
using kernel::kRowPeriod;

constexpr double kSecondsBetweenReadings = 0.1;

struct ProductKernel {
  const char *module, *name;
  bool uses_tensor_cores;
};

ProductKernel kernel_for(const Card& card) {
  const unsigned major = card.attribute(cuda::kCapabilityMajor);
  if (major >= 8) return {"product_mma", "multiply_mma", true};
  if (major == 7) return {"product_wmma", "multiply_wmma", true};
  return {"product_fma", "multiply_fma", false};
}

// The CPU's answer.
std::vector<float> expected_values(unsigned size) {
  const auto lines_of = [size](unsigned period) {
    std::vector<int> values;
    values.reserve(size_t{period} * size);
    for (unsigned at = 0; at < period * size; ++at)
      values.push_back(kernel::operand_value(period, at / size, at % size));
    return values;
  };
  const std::vector<int> rows = lines_of(kRowPeriod);
  const std::vector<int> columns = lines_of(kColumnPeriod);
  std::vector<float> values;
  for (auto row = rows.begin(); row != rows.end(); row += size) {
    for (auto column = columns.begin(); column != columns.end(); column += size)
      values.push_back(static_cast<float>(std::inner_product(row, row + size, column, 0)));
  }
  return values;
}

class Product {
 public:
  // About four blocks for each multiprocessor: 4096 on an H100.
  explicit Product(Card& card)
      : card_(&card),
        kernel_(kernel_for(card)),
        size_(kernel::kBlockColumns *
              std::max(static_cast<unsigned>(std::sqrt(2 * card.attribute(cuda::kMultiprocessors))), 1U)),
        a_(operand(kRowPeriod)),
        b_(operand(kColumnPeriod)),
        c_(card.allocate(values() * sizeof(float))),
        expected_(card.allocate(sizeof(float) * kRowPeriod * kColumnPeriod)) {
    const std::vector<float> expected = expected_values(size_);
    card.call(card.api().cuMemcpyHtoDAsync_v2, expected_.address, expected.data(), expected_.bytes,
              card.stream());
    card.clear(c_);
    card.wait();
  }

  [[nodiscard]] bool uses_tensor_cores() const { return kernel_.uses_tensor_cores; }
  [[nodiscard]] double teraflop() const { return 2e-12 * static_cast<double>(values()) * size_; }

  // Some milliseconds of products, each of them verified. The last lies between the marks.
  void queue_batch() {
    for (unsigned left = size_ / kernel::kBlockColumns; left > 0; --left) {
      if (left == 1) card_->mark(Card::Mark::start);
      card_->launch(kernel_.module, kernel_.name, values() / kernel::kBlockRows / kernel::kBlockColumns,
                    kernel::ProductJob{a_.as<uint16_t>(), b_.as<uint16_t>(), c_.as<float>(), size_});
      if (left == 1) card_->mark(Card::Mark::stop);
      card_->spread(
          "verify_product", size_,
          kernel::ProductCheckJob{c_.as<float>(), expected_.as<float>(), size_, card_->tally_for(values())});
    }
  }

 private:
  [[nodiscard]] uint64_t values() const { return uint64_t{size_} * size_; }

  Buffer operand(unsigned period) {
    const Buffer buffer = card_->allocate(values() * sizeof(uint16_t));
    card_->spread("write_operand", size_,
                  kernel::OperandJob{buffer.as<uint16_t>(), size_, period, kernel_.uses_tensor_cores});
    return buffer;
  }

  Card* card_;
  ProductKernel kernel_;
  unsigned size_;
  Buffer a_, b_, c_, expected_;
};

using Readings = std::vector<Sensors::Reading>;

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

void add_sensor_figures(const Readings& readings, Outcome& outcome) {
  const auto add = [&](std::optional<unsigned> Sensors::Reading::*field, double scale, const char* name,
                       const char* unit) {
    std::vector<double> values;
    for (const Sensors::Reading& reading : readings) {
      if (const std::optional<unsigned> value = reading.*field) values.push_back(*value * scale);
    }
    if (values.empty()) return;
    const bool is_clock = field == &Sensors::Reading::megahertz;
    outcome.figures.push_back({name, is_clock ? median_of(values) : std::ranges::max(values), unit});
  };
  add(&Sensors::Reading::megahertz, 1, "clock", "MHz");
  add(&Sensors::Reading::celsius, 1, "highest_temperature", "C");
  add(&Sensors::Reading::milliwatts, 1e-3, "highest_power", "W");
}

// A power cap is how a healthy GPU runs at full load, and one sample of a slowdown means nothing.
void judge_throttling(const Readings& readings, Outcome& outcome) {
  const auto is_sustained = [&](uint64_t reasons) {
    const auto count = static_cast<size_t>(std::ranges::count_if(readings, [&](const Sensors::Reading& one) {
      return (one.clock_reasons.value_or(0) & reasons) != 0;
    }));
    return count >= 2 && 4 * count >= readings.size();
  };
  const char* cause = is_sustained(nvml::kReasonHardwareThermal)    ? "heat"
                      : is_sustained(nvml::kReasonPowerBrake)       ? "the power brake"
                      : is_sustained(nvml::kReasonHardwareSlowdown) ? "heat or its power supply"
                                                                    : nullptr;
  if (cause != nullptr) {
    outcome.status = CheckStatus::failed;
    outcome.reason = fmt::format("under load the hardware cut its clock because of {}", cause);
  } else if (is_sustained(nvml::kReasonSoftwareThermal)) {
    outcome.reason = "under load the driver lowered its clock because of heat";
  }
}

}  // namespace

Outcome test_compute(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  Sensors sensors = session.sensors(gpus.front());
  Product product(card);
  product.queue_batch();  // compiles the kernel
  Outcome outcome = begin_speed_outcome(sensors, gpus.front());
  kernel::Tally tally = card.take_tally();

  Readings readings;
  std::vector<double> rates;
  double elapsed = 0;
  card.mark(Card::Mark::origin);
  for (double next_reading = 0; elapsed < session.order().effort.compute_seconds && tally.wrong == 0;) {
    product.queue_batch();
    if (elapsed >= next_reading) {
      readings.push_back(sensors.read());
      next_reading = elapsed + kSecondsBetweenReadings;
    }
    tally = card.take_tally();
    rates.push_back(product.teraflop() / card.seconds_between(Card::Mark::start, Card::Mark::stop));
    elapsed = card.seconds_between(Card::Mark::origin, Card::Mark::stop);
  }
  card.free_buffers();
  if (tally.wrong > 0)
    return {.status = CheckStatus::failed, .reason = "a matrix product has " + describe_wrong_numbers(tally)};

  outcome.figures = {{"compute_rate", median_of(rates), "TFLOP/s"},
                     {"tensor_cores", product.uses_tensor_cores() ? 1.0 : 0.0, ""},
                     {"duration", elapsed, "s"}};
  add_sensor_figures(readings, outcome);
  judge_throttling(readings, outcome);
  return outcome;
}

}  // namespace gpunode
