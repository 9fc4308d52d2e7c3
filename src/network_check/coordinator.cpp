#include "network_check/coordinator.h"

#include <poll.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "base/format.h"
#include "network_check/like_nodes.h"
#include "network_check/pairing.h"
#include "network_check/standings.h"
#include "network_check/verdicts.h"

namespace gpunode {
namespace {

// An endpoint's part in the present round.
struct Seat {
  enum class State : uint8_t { idle, waiting, started };
  State state = State::idle;
  size_t trial = 0;
  unsigned rank = 0;
};

class Coordinator {
 public:
  Coordinator(const Launch& launch, Listener listener, const CoordinatorSettings& settings)
      : launch_(&launch),
        settings_(&settings),
        hub_(launch, std::move(listener)),
        run_{.nodes = std::vector<RankedNode>(launch.size), .started = std::time(nullptr)},
        offers_(launch.size) {
    for (size_t node = 0; node < launch.expected_nodes.size(); ++node)
      run_.nodes[node].name = launch.expected_nodes[node];
  }

  NetworkRun run() {
    gather();
    settings_->on_joined(hub_.own_address());
    for (TrialRound round = plan_round(run_); !round.trials.empty() && !must_stop(); round = plan_round(run_))
      play(std::move(round));
    for (size_t node = 0; node < run_.nodes.size(); ++node) hub_.send(node, {.kind = RankMessageKind::done});
    for (const std::string& note : hub_.notes()) run_.notes.push_back(note);
    run_.seconds = Seconds(Clock::now() - start_).count();
    return std::move(run_);
  }

 private:
  bool must_stop() {
    if (pollfd stop{.fd = settings_->stop_fd, .events = POLLIN}; ::poll(&stop, 1, 0) > 0)
      run_.cut_short = "the run was interrupted";
    else if (Clock::now() - start_ >= launch_->timeout)
      run_.cut_short = "the run reached its --timeout";
    return !run_.cut_short.empty();
  }

  void take_joining(const RankHub::Event& event) {
    RankedNode& node = run_.nodes[event.rank];
    if (!event.message) {
      node.set_aside = event.message.error().message;
      if (!event.node.empty()) node.name = event.node;
    } else if (event.message->kind == RankMessageKind::hello) {
      node = {.name = event.message->node};
    } else if (event.message->kind == RankMessageKind::offer) {
      offers_[event.rank] = event.message->offer;
    }
  }

  void gather() {
    for (size_t heard = 0;
         heard < run_.nodes.size() && Clock::now() - start_ < launch_->join_timeout && !must_stop();) {
      settings_->on_progress({"joining", heard, run_.nodes.size()});
      for (const RankHub::Event& event : hub_.wait(settings_->stop_fd)) take_joining(event);
      heard = 0;
      for (size_t node = 0; node < run_.nodes.size(); ++node)
        heard += offers_[node] || !run_.nodes[node].set_aside.empty() ? 1U : 0U;
    }
    hub_.close_admission();
    seat_nodes();
  }

  [[nodiscard]] std::string why_absent(const RankedNode& node) const {
    return fmt::format("it did not join in {} s{}", whole_seconds(Clock::now() - start_),
                       node.name.empty()
                           ? "; see whether that rank's pod or process started, and whether its log "
                             "names another coordinator or token"
                           : "");
  }

  void seat_nodes() {
    std::vector<RankOffer> offers;
    offers.reserve(offers_.size());
    for (size_t at = 0; at < offers_.size(); ++at)
      offers.push_back(
          std::exchange(offers_[at], {}).value_or(RankOffer{.set_aside = why_absent(run_.nodes[at])}));
    if (const std::vector<size_t> slower = compare_like_nodes(offers); !slower.empty())
      run_.notes.push_back("links have a lower rate than on like nodes: " + describe_nodes(run_, slower));
    std::set<std::string_view> names;
    for (size_t at = 0; at < run_.nodes.size(); ++at) {
      RankedNode& node = run_.nodes[at];
      RankOffer& offer = offers[at];
      node.leaf = offer.leaf;
      if (node.set_aside.empty()) node.set_aside = offer.set_aside;
      if (node.set_aside.empty() && !names.insert(node.name).second)
        node.set_aside = "another rank has this node's name; start one on each node";
      first_ends_.push_back(run_.endpoints.size());
      std::ranges::sort(offer.endpoints, {}, &EndpointOffer::rail);
      for (EndpointOffer& endpoint : offer.endpoints) run_.endpoints.push_back({at, std::move(endpoint)});
    }
    first_ends_.push_back(run_.endpoints.size());
  }

  void play(TrialRound planned) {
    const Clock::time_point began = Clock::now();
    TrialRound& round = run_.rounds.emplace_back(std::move(planned));
    seats_.assign(run_.endpoints.size(), {});
    for (size_t at = 0; at < round.trials.size(); ++at) {
      Trial& trial = round.trials[at];
      trial.result = TrialResult::passed;
      for (unsigned rank = 0; rank < trial.ends.size(); ++rank)
        seats_[trial.ends[rank]] = {Seat::State::waiting, at, rank};
      open_seats_ += trial.ends.size();
      start(trial.ends.front(), "");
    }
    // A trial's first end may use all its time before the others start.
    const Seconds allowed =
        2 * launch_->patience.for_task(!round.has_pairs()).task() + launch_->patience.silence();
    const std::string stage = round.has_pairs()
                                  ? fmt::format("round {} ({})", run_.rounds.size(), round.kind)
                                  : std::string(round.kind == RoundKind::all ? "all nodes" : "halves");
    for (const size_t total = open_seats_; open_seats_ > 0 && !must_stop();) {
      settings_->on_progress({stage, total - open_seats_, total});
      for (const RankHub::Event& event : hub_.wait(settings_->stop_fd)) take_playing(event);
      if (Clock::now() - began > allowed) drop_latecomers();
    }
    for (size_t end = 0; end < seats_.size(); ++end) close_seat(end, {.result = TrialResult::unable});
    if (round.has_pairs()) judge_last_round(run_, settings_->least_share);
    round.seconds = Seconds(Clock::now() - began).count();
  }

  void drop_latecomers() {
    for (size_t end = 0; end < seats_.size(); ++end) {
      if (seats_[end].state == Seat::State::started)
        hub_.drop(run_.endpoints[end].node, "it did not report a test");
    }
  }

  Trial& trial_of(size_t end) { return run_.rounds.back().trials[seats_[end].trial]; }

  void order(RankMessageKind kind, size_t end, const std::string& id) {
    hub_.send(run_.endpoints[end].node,
              {.kind = kind,
               .task = EndTask{.round = static_cast<unsigned>(run_.rounds.size()),
                               .rail = run_.endpoints[end].offer.rail,
                               .rank = seats_[end].rank,
                               .ranks = static_cast<unsigned>(trial_of(end).ends.size()),
                               .is_group = !run_.rounds.back().has_pairs(),
                               .id = id}});
  }

  void start(size_t end, const std::string& id) {
    if (seats_[end].state != Seat::State::waiting) return;
    seats_[end].state = Seat::State::started;
    order(RankMessageKind::start, end, id);
  }

  void take_playing(const RankHub::Event& event) {
    if (!event.message) return lose(event);
    const RankMessage& message = *event.message;
    if (!message.task || message.task->round != run_.rounds.size()) return;
    for (size_t end = first_ends_[event.rank]; end < first_ends_[event.rank + 1]; ++end) {
      if (run_.endpoints[end].offer.rail != message.task->rail || seats_[end].state != Seat::State::started)
        continue;
      if (message.kind == RankMessageKind::report && message.report) take_report(end, *message.report);
      if (message.kind != RankMessageKind::id || seats_[end].rank != 0) continue;
      for (const size_t other : trial_of(end).ends) start(other, message.task->id);
    }
  }

  void lose(const RankHub::Event& event) {
    run_.nodes[event.rank].set_aside = event.message.error().message;
    if (!event.node.empty()) run_.nodes[event.rank].name = event.node;
    for (size_t end = first_ends_[event.rank]; end < first_ends_[event.rank + 1]; ++end)
      close_seat(end, {.result = TrialResult::unable});
  }

  void take_report(size_t end, const EndReport& report) {
    RailEndpoint& endpoint = run_.endpoints[end];
    endpoint.counters = report.counters;
    if (run_.rounds.back().has_pairs() && !report.transport.empty()) endpoint.transport = report.transport;
    if (report.result == TrialResult::unable) endpoint.offer.set_aside = report.detail;
    close_seat(end, report);
  }

  void close_seat(size_t end, const EndReport& report) {
    if (seats_[end].state == Seat::State::idle) return;
    seats_[end].state = Seat::State::idle;
    --open_seats_;
    Trial& trial = trial_of(end);
    const bool was_whole = trial.result == TrialResult::passed;
    if (report.speed > 0) trial.speed = trial.speed > 0 ? std::min(trial.speed, report.speed) : report.speed;
    if (report.result > trial.result) {
      trial.result = report.result;
      trial.detail = fmt::format("{} reports {}", run_.label(run_.endpoints[end].node), report.detail);
    }
    // What ends before all have started has not touched the network.
    if (seats_[trial.ends.back()].state == Seat::State::waiting) trial.result = TrialResult::unable;
    if (!was_whole || trial.result == TrialResult::passed) return;
    // Without this end the others would wait until they count as hung.
    for (const size_t other : trial.ends) {
      if (seats_[other].state == Seat::State::started) order(RankMessageKind::cancel, other, "");
      if (seats_[other].state == Seat::State::waiting) close_seat(other, {});
    }
  }

  const Launch* launch_;
  const CoordinatorSettings* settings_;
  Clock::time_point start_ = Clock::now();
  RankHub hub_;
  NetworkRun run_;
  std::vector<std::optional<RankOffer>> offers_;
  std::vector<size_t> first_ends_;  // of each node, and then the count of all
  std::vector<Seat> seats_;
  size_t open_seats_ = 0;
};

}  // namespace

NetworkRun coordinate(const Launch& launch, Listener listener, const CoordinatorSettings& settings) {
  return Coordinator(launch, std::move(listener), settings).run();
}

}  // namespace gpunode
