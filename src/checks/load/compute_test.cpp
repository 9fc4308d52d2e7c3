#include "base/worker.h"
#include "checks/load/product.h"
#include "checks/session.h"

namespace gpunode {
namespace {

constexpr double kSecondsBetweenReadings = 0.1;

// Some milliseconds of products, each of them verified. The last lies between the marks.
void queue_timed_batch(Card& card, Product& product) {
  for (unsigned left = product.size() / kernel::kBlockColumns; left > 0; --left) {
    if (left == 1) card.mark(Card::Mark::start);
    product.multiply();
    if (left == 1) card.mark(Card::Mark::stop);
    product.verify(card.tally_for(product.values()));
  }
}

}  // namespace

Outcome test_compute(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  Sensors sensors = session.sensors(gpus.front());
  Product product(card, Product::Operands::small_integers);
  queue_timed_batch(card, product);  // compiles the kernel
  Outcome outcome = begin_speed_outcome(sensors, gpus.front());
  kernel::Tally tally = card.take_tally();

  std::vector<double> rates;
  double elapsed = 0;
  card.mark(Card::Mark::origin);
  for (double next_reading = 0; elapsed < session.order().effort.compute_seconds && tally.wrong == 0;) {
    queue_timed_batch(card, product);
    if (elapsed >= next_reading) {
      LoadSample sample = sensors.read();
      sample.seconds = elapsed;
      if (!rates.empty()) sample.teraflops = rates.back();
      send_reply(CheckReply{.sample = sample});
      next_reading = elapsed + kSecondsBetweenReadings;
    }
    tally = card.take_tally();
    rates.push_back(product.teraflop() / card.seconds_between(Card::Mark::start, Card::Mark::stop));
    elapsed = card.seconds_between(Card::Mark::origin, Card::Mark::stop);
  }
  card.free_buffers();
  if (tally.wrong > 0)
    return {.status = CheckStatus::failed, .reason = "a matrix product has " + describe_wrong_numbers(tally)};

  outcome.figures = {{"compute_rate", median_of(rates).value_or(0), "TFLOP/s"},
                     {"tensor_cores", product.uses_tensor_cores() ? 1.0 : 0.0, ""},
                     {"duration", elapsed, "s"}};
  return outcome;
}

}  // namespace gpunode
