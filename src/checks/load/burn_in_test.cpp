#include <algorithm>
#include <array>
#include <span>
#include <thread>

#include "base/format.h"
#include "base/worker.h"
#include "checks/load/product.h"
#include "checks/load/pulses.h"
#include "checks/session.h"

namespace gpunode {
namespace {

// Short, so that a pulse ends on time; and enough of them to outlast a slow answer from NVML.
constexpr Seconds kBatchTime{0.02};
constexpr size_t kBatchesInFlight = 12;
constexpr double kSteadyShare = 2.0 / 3;
// It shares no rhythm with the pulses, and so sees both of their halves.
constexpr Seconds kLongestSampleInterval{0.27};
constexpr Seconds kLongestPause{30};

// Batches of verified products. Each ends by copying the tally to the host, so no result is read by
// draining the stream.
class BatchQueue {
 public:
  explicit BatchQueue(Card& card)
      : card_(&card),
        product_(card, Product::Operands::random_bits),
        tally_(card.allocate(sizeof(kernel::Tally))) {
    void* pinned = nullptr;
    card.call(card.api().cuMemHostAlloc, &pinned, kBatchesInFlight * sizeof(kernel::Tally), 0U);
    const std::span tallies(static_cast<kernel::Tally*>(pinned), kBatchesInFlight);
    for (size_t at = 0; at < kBatchesInFlight; ++at) {
      Batch& batch = batches_.at(at);
      batch.tally = &tallies[at];
      for (cuda::Event* event : {&batch.start, &batch.stop})
        card.call(card.api().cuEventCreate, event, cuda::kEventBlocking);
    }
    card.clear(tally_);
    time_one_batch();  // compiles the kernels
    while ((batch_time_ = time_one_batch()) < kBatchTime * 0.7) products_ *= 2;
  }

  [[nodiscard]] size_t in_flight() const { return queued_ - ended_; }
  [[nodiscard]] Seconds time_in_flight() const { return batch_time_ * static_cast<double>(in_flight()); }

  void queue() {
    Batch& batch = batches_.at(queued_++ % kBatchesInFlight);
    card_->call(card_->api().cuEventRecord, batch.start, card_->stream());
    for (unsigned at = 0; at < products_; ++at) {
      product_.multiply();
      product_.verify(tally_.as<kernel::Tally>());
    }
    batch.due = due_ += products_ * product_.values();
    card_->call(card_->api().cuMemcpyDtoHAsync_v2, batch.tally, tally_.address, tally_.bytes,
                card_->stream());
    card_->call(card_->api().cuEventRecord, batch.stop, card_->stream());
  }

  void await_oldest() {
    const Batch& batch = batches_.at(ended_++ % kBatchesInFlight);
    card_->wait_for(batch.stop);
    expect_checked(*batch.tally, batch.due);
    if (batch.tally->wrong > 0)
      give_up(CheckStatus::failed, "a matrix product has " + describe_wrong_numbers(*batch.tally));
    teraflop_ += products_ * product_.teraflop();
    seconds_ += card_->seconds_between(batch.start, batch.stop);
  }

  // Of the batches that have ended since the last call.
  std::optional<double> take_rate() {
    if (seconds_ <= 0) return std::nullopt;
    return std::exchange(teraflop_, 0) / std::exchange(seconds_, 0);
  }

 private:
  struct Batch {
    cuda::Event start = nullptr, stop = nullptr;
    kernel::Tally* tally = nullptr;
    uint64_t due = 0;
  };

  Seconds time_one_batch() {
    const Clock::time_point start = Clock::now();
    queue();
    await_oldest();
    take_rate();
    return Clock::now() - start;
  }

  Card* card_;
  Product product_;
  Buffer tally_;
  std::array<Batch, kBatchesInFlight> batches_{};
  unsigned products_ = 1;  // in a batch
  Seconds batch_time_{};
  uint64_t queued_ = 0, ended_ = 0, due_ = 0;
  double teraflop_ = 0, seconds_ = 0;
};

class BurnIn {
 public:
  BurnIn(Card& card, Sensors& sensors, Seconds duration)
      : sensors_(&sensors),
        batches_(card),
        duration_(duration),
        interval_(to_duration(std::min(duration / 60, kLongestSampleInterval))) {}

  void run_steady() { load_until(start_ + to_duration(duration_ * kSteadyShare)); }

  void run_pulsed() {
    is_pulsed_ = true;
    const Clock::time_point end = start_ + to_duration(duration_);
    for (Pulse pulse = next_pulse(Clock::now()); std::max(pulse.on, Clock::now()) < end;
         pulse = next_pulse(Clock::now())) {
      rest_until(pulse.on);
      load_until(std::min(pulse.off, end));
    }
    rest_until(end);
    sample();
  }

 private:
  void load_until(Clock::time_point end) {
    batches_.queue();
    while (batches_.in_flight() > 0) {
      const bool is_wanted = Clock::now() + batches_.time_in_flight() < end;
      if (Clock::now() >= last_sample_ + interval_) sample();
      if (is_wanted && batches_.in_flight() < kBatchesInFlight) {
        batches_.queue();
      } else {
        batches_.await_oldest();
        // The estimate may have been too long.
        if (batches_.in_flight() == 0 && Clock::now() < end) batches_.queue();
      }
    }
  }

  // No sample is taken just before a pulse, which it would delay.
  void rest_until(Clock::time_point end) {
    while (std::max(Clock::now(), last_sample_ + interval_) + kBatchTime < end) {
      std::this_thread::sleep_until(last_sample_ + interval_);
      sample();
    }
    std::this_thread::sleep_until(end);
  }

  void sample() {
    const Clock::time_point now = Clock::now();
    if (const Clock::duration pause = now - std::exchange(last_sample_, now); pause > kLongestPause)
      give_up(CheckStatus::unknown, "the load was paused for " + format_duration(whole_seconds(pause)));
    LoadSample sample = sensors_->read();
    if (const std::optional<DriverFault>& fault = sensors_->fault())
      give_up(CheckStatus::failed, "it stopped answering: " + describe(*fault));
    sample.seconds = Seconds(now - start_).count();
    sample.is_pulsed = is_pulsed_;
    sample.teraflops = batches_.take_rate();
    send_reply(CheckReply{.sample = sample});
  }

  Sensors* sensors_;
  BatchQueue batches_;
  Seconds duration_;
  Clock::duration interval_;
  Clock::time_point start_ = Clock::now(), last_sample_ = start_ - interval_;
  bool is_pulsed_ = false;
};

}  // namespace

// The parent judges the samples, so that a run that is cut short still has them.
Outcome test_burn_in(Session& session, const std::vector<TestedGpu>& gpus) {
  Card& card = session.card(gpus.front());
  Sensors sensors = session.sensors(gpus.front());
  BurnIn burn_in(card, sensors, Seconds(session.order().effort.burn_in_seconds));
  Outcome outcome = begin_speed_outcome(sensors, gpus.front());
  burn_in.run_steady();
  burn_in.run_pulsed();
  card.free_buffers();
  return outcome;
}

}  // namespace gpunode
