#include <algorithm>

#include "base/format.h"
#include "checks/nccl_library.h"
#include "checks/session.h"

namespace gpunode {
namespace {

// nccl-tests' default, or as many as fit into this time.
constexpr unsigned kMostIterations = 20;
constexpr double kSecondsPerSize = 0.25;

// One thread drives all ranks, as all_reduce_perf -g does.
class AllReduce {
 public:
  AllReduce(const NcclLibrary& library, const std::vector<Card*>& cards, uint64_t largest)
      : nccl_(library), communicators_(cards.size()) {
    std::vector<int> ordinals;
    for (Card* card : cards) {
      ranks_.push_back({card, card->allocate(largest), card->allocate(largest)});
      ordinals.push_back(card->ordinal());
      card->spread("write_summands", largest / sizeof(float) / kernel::kBlockThreads,
                   kernel::SumJob{ranks_.back().summands.as<float>(), largest / sizeof(float),
                                  static_cast<unsigned>(ranks_.size() - 1)});
      card->wait();
    }
    send_event({.call = nccl_.ncclCommInitAll.name});
    call(nccl_.ncclCommInitAll, communicators_.data(), static_cast<int>(cards.size()), ordinals.data());
  }

  // The slowest rank's time for one of them.
  double run(uint64_t bytes, unsigned iterations) {
    for (const Rank& rank : ranks_) {
      rank.card->clear({rank.sums.address, bytes});
      rank.card->wait();
    }
    for (const Rank& rank : ranks_) rank.card->mark(Card::Mark::start);
    send_event({.call = nccl_.ncclAllReduce.name});
    for (unsigned iteration = 0; iteration < iterations; ++iteration) queue(bytes);
    for (const Rank& rank : ranks_) rank.card->mark(Card::Mark::stop);
    double slowest = 0;
    for (const Rank& rank : ranks_) {
      // Each rank sends and receives the message about twice. Several are queued only if they are quick.
      rank.card->wait(2 * bytes);
      slowest = std::max(slowest, rank.card->seconds_between(Card::Mark::start, Card::Mark::stop));
    }
    has_worked_ = true;
    return slowest / iterations;
  }

  // What is wrong with the last run's sums, or "".
  [[nodiscard]] std::string verify(uint64_t bytes, const std::vector<TestedGpu>& gpus) const {
    const uint64_t count = bytes / sizeof(float);
    for (const Rank& rank : ranks_) {
      rank.card->spread("verify_sums", count / kernel::kBlockThreads,
                        kernel::SumJob{rank.sums.as<float>(), count, 0, static_cast<unsigned>(ranks_.size()),
                                       rank.card->tally_for(count)});
    }
    Strings spoiled;
    std::string example;
    for (size_t at = 0; at < ranks_.size(); ++at) {
      const kernel::Tally tally = ranks_[at].card->take_tally();
      if (tally.wrong == 0) continue;
      spoiled.push_back(fmt::format("GPU {}", gpus[at].index));
      example = describe_wrong_numbers(tally);
    }
    if (spoiled.empty()) return {};
    return fmt::format("an all-reduce of {} left {} with {}", format_bytes(bytes), join(spoiled), example);
  }

  void close() {
    send_event({.call = nccl_.ncclCommDestroy.name});
    for (nccl::Communicator communicator : communicators_) require(nccl_.ncclCommDestroy)(communicator);
    for (const Rank& rank : ranks_) rank.card->free_buffers();
  }

 private:
  struct Rank {
    Card* card;
    Buffer summands, sums;
  };

  // Until it has worked once, the likeliest cause is an NCCL that does not suit the driver or the container.
  template <class Signature, class... Arguments>
  void call(const DriverFunction<Signature>& function, Arguments... arguments) const {
    const nccl::Status status = require(function)(arguments...);
    if (status == nccl::kSuccess) return;
    give_up(has_worked_ && status != nccl::kSystemError ? CheckStatus::failed : CheckStatus::unknown,
            nccl_.describe_error(function.name, status));
  }

  void queue(uint64_t bytes) const {
    call(nccl_.ncclGroupStart);
    for (size_t at = 0; at < ranks_.size(); ++at) {
      call(nccl_.ncclAllReduce, ranks_[at].summands.as<float>(), ranks_[at].sums.as<float>(),
           bytes / sizeof(float), nccl::kFloat, nccl::kSum, communicators_[at], ranks_[at].card->stream());
    }
    call(nccl_.ncclGroupEnd);
  }

  NcclLibrary nccl_;
  std::vector<Rank> ranks_;
  std::vector<nccl::Communicator> communicators_;
  bool has_worked_ = false;
};

// Those that fit into a quarter of the free memory; at least one.
std::vector<uint64_t> message_sizes(const Effort& effort, const std::vector<Card*>& cards) {
  uint64_t room = effort.largest_message;
  for (const Card* card : cards) room = std::min<uint64_t>(room, std::bit_floor(card->memory().free / 4));
  std::vector<uint64_t> sizes = {std::min(effort.smallest_message, room)};
  while (sizes.back() < room) sizes.push_back(std::min(sizes.back() * effort.message_factor, room));
  return sizes;
}

}  // namespace

Outcome test_nccl(Session& session, const std::vector<TestedGpu>& gpus) {
  std::vector<Card*> cards;
  cards.reserve(gpus.size());
  for (const TestedGpu& gpu : gpus) cards.push_back(&session.card(gpu));
  send_event({.call = "dlopen(libnccl)"});
  const Result<NcclLibrary> library = load_nccl(session.host(), session.order().nccl);
  if (!library) return {.status = CheckStatus::skipped, .reason = library.error().message};

  const std::vector<uint64_t> sizes = message_sizes(session.order().effort, cards);
  AllReduce all_reduce(*library, cards, sizes.back());
  const auto ranks = static_cast<double>(gpus.size());
  const double bus_factor = 2 * (ranks - 1) / ranks;
  std::vector<Figure> sweep;
  double algbw = 0;
  double busbw_sum = 0;
  std::string wrong;
  for (auto size = sizes.begin(); size != sizes.end() && wrong.empty(); ++size) {
    all_reduce.run(*size, 1);  // connects the ranks for this size's algorithm
    const double fitting = kSecondsPerSize / all_reduce.run(*size, 1);
    const auto iterations = static_cast<unsigned>(std::clamp<double>(fitting, 1, kMostIterations));
    algbw = static_cast<double>(*size) / 1e9 / all_reduce.run(*size, iterations);
    busbw_sum += algbw * bus_factor;
    sweep.push_back({fmt::format("busbw_at_{}", *size), algbw * bus_factor, "GB/s"});
    wrong = all_reduce.verify(*size, gpus);
  }
  all_reduce.close();
  if (!wrong.empty()) return {.status = CheckStatus::failed, .reason = wrong};

  Outcome outcome{.reason = gpus.size() == 1 ? "one GPU sends nothing, so its bus bandwidth is 0" : "",
                  .figures = {{"nccl_busbw", algbw * bus_factor, "GB/s"},
                              {"nccl_avg_busbw", busbw_sum / static_cast<double>(sizes.size()), "GB/s"},
                              {"nccl_algbw", algbw, "GB/s"},
                              {"largest_message", static_cast<double>(sizes.back()), "bytes"}},
                  .traits = {count_of(gpus.size(), "GPU"),
                             format_bytes(sizes.front()) + " to " + format_bytes(sizes.back())}};
  if (outcome.reason.empty() && sizes.back() < session.order().effort.largest_message)
    outcome.reason =
        fmt::format("messages end at {}, since larger ones do not fit", format_bytes(sizes.back()));
  outcome.figures.insert(outcome.figures.end(), sweep.begin(), sweep.end());
  return outcome;
}

}  // namespace gpunode
