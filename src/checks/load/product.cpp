#include "checks/load/product.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"

namespace gpunode {
namespace {

using kernel::kColumnPeriod;
using kernel::kRowPeriod;

// Of the sum of the terms' magnitudes. Rounding to floats loses far less.
constexpr double kRoundingAllowed = 1e-4;

// About four blocks for each multiprocessor: 4096 on an H100. At twice that the operands outgrow the cache,
// so that the memory draws power too, and less of the time goes to verifying.
unsigned product_size(const Card& card, Product::Operands operands) {
  const unsigned size =
      kernel::kBlockColumns *
      std::max(static_cast<unsigned>(std::sqrt(2 * card.attribute(cuda::kMultiprocessors))), 1U);
  const uint64_t bytes_if_doubled = 4 * uint64_t{size} * size * (2 * sizeof(uint16_t) + sizeof(float));
  return operands == Product::Operands::random_bits && bytes_if_doubled < card.memory().free / 8 ? 2 * size
                                                                                                 : size;
}

std::vector<double> distinct_lines(const kernel::OperandJob& job) {
  std::vector<double> values;
  values.reserve(size_t{job.period} * job.size);
  for (unsigned at = 0; at < job.period * job.size; ++at) {
    const unsigned line = at / job.size;
    const unsigned depth = at % job.size;
    values.push_back(job.is_random ? static_cast<double>(std::bit_cast<float>(job.random_bits(line, depth)))
                                   : kernel::operand_value(job.period, line, depth));
  }
  return values;
}

}  // namespace

Product::Kernel Product::kernel_for(const Card& card) {
  const unsigned major = card.attribute(cuda::kCapabilityMajor);
  if (major >= 8) return {"product_mma", "multiply_mma", true};
  if (major == 7) return {"product_wmma", "multiply_wmma", true};
  return {"product_fma", "multiply_fma", false};
}

Product::Product(Card& card, Operands operands)
    : card_(&card),
      operands_(operands),
      kernel_(kernel_for(card)),
      size_(product_size(card, operands)),
      a_(write_operand(kRowPeriod)),
      b_(write_operand(kColumnPeriod)),
      c_(card.allocate(values() * sizeof(float))),
      expected_(card.allocate(sizeof(float) * kRowPeriod * kColumnPeriod)) {
  const std::vector<float> expected = expected_values();
  card.call(card.api().cuMemcpyHtoDAsync_v2, expected_.address, expected.data(), expected_.bytes,
            card.stream());
  card.clear(c_);
  card.wait();
}

void Product::multiply() {
  card_->launch(kernel_.module, kernel_.name, values() / kernel::kBlockRows / kernel::kBlockColumns,
                kernel::ProductJob{a_.as<uint16_t>(), b_.as<uint16_t>(), c_.as<float>(), size_});
}

void Product::verify(kernel::Tally* tally) {
  card_->spread("verify_product", size_,
                kernel::ProductCheckJob{c_.as<float>(), expected_.as<float>(), size_, tally});
}

kernel::OperandJob Product::operand_job(unsigned period) const {
  return {nullptr, size_, period, kernel_.uses_tensor_cores, operands_ == Operands::random_bits};
}

Buffer Product::write_operand(unsigned period) {
  const Buffer buffer = card_->allocate(values() * sizeof(uint16_t));
  kernel::OperandJob job = operand_job(period);
  job.values = buffer.as<uint16_t>();
  card_->spread("write_operand", size_, job);
  return buffer;
}

std::vector<float> Product::expected_values() {
  std::vector<float> first_rows;
  if (operands_ == Operands::random_bits) {
    first_rows.resize(size_t{kRowPeriod} * size_);
    multiply();
    card_->read(first_rows.data(), {c_.address, first_rows.size() * sizeof(float)});
  }
  const std::vector<double> rows = distinct_lines(operand_job(kRowPeriod));
  const std::vector<double> columns = distinct_lines(operand_job(kColumnPeriod));
  std::vector<float> values;
  for (size_t at = 0; at < size_t{kRowPeriod} * kColumnPeriod; ++at) {
    const size_t row = at / kColumnPeriod * size_;
    const size_t column = at % kColumnPeriod;
    double sum = 0;
    double magnitudes = 0;
    for (size_t depth = 0; depth < size_; ++depth) {
      const double term = rows[row + depth] * columns[column * size_ + depth];
      sum += term;
      magnitudes += std::abs(term);
    }
    const float value =
        values.emplace_back(first_rows.empty() ? static_cast<float>(sum) : first_rows[row + column]);
    if (std::isnan(value) || std::abs(static_cast<double>(value) - sum) > kRoundingAllowed * magnitudes)
      give_up(CheckStatus::failed,
              fmt::format("a matrix product has a wrong value: {} in place of {:.7g}", value, sum));
  }
  return values;
}

}  // namespace gpunode
