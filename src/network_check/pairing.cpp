#include "network_check/pairing.h"

#include <algorithm>

#include "network_check/standings.h"
#include "network_check/verdicts.h"

namespace gpunode {
namespace {

// More at once could congest the route again.
constexpr unsigned kSlowRepeatsPerRoute = 2;

// One round's pairs in one lane. It counts in places of the lane.
class LanePairing {
 public:
  LanePairing(const NetworkRun& run, const Standings& standings, Lane lane, std::vector<Trial>& out)
      : run_(&run), standings_(&standings), lane_(std::move(lane)), out_(&out) {
    std::erase_if(lane_, [&](size_t end) { return !run.is_available(end); });
    taken_.resize(lane_.size());
  }

  void pair_near() {
    for (size_t at = 0; at + 1 < lane_.size(); ++at) {
      if (!taken_[at] && share_leaf(at, at + 1)) take(at, at + 1);
    }
    const std::vector<size_t> left = free_places();
    for (size_t at = 0; at + 1 < left.size(); at += 2) take(left[at], left[at + 1]);
  }

  void pair_far() {
    std::vector<size_t> places = free_places();
    if (places.size() % 2 == 1) {
      const auto has_played = [&](size_t at) { return !standings_->meetings(lane_[at]).empty(); };
      const auto rests = std::ranges::find_if(places, has_played);
      places.erase(rests != places.end() ? rests : places.begin());
    }
    const size_t half = places.size() / 2;
    for (size_t at = 0; at < half; ++at) {
      if (standings_->have_met(lane_[places[at]], lane_[places[half + at]]))
        std::swap(places[half + at], places[std::min(half + at + 1, places.size() - 1)]);
      take(places[at], places[half + at]);
    }
  }

  void settle(bool is_last) {
    const auto has_failed = [&](size_t end) {
      return !standings_->is_cleared(end) && !standings_->meetings(end).empty();
    };
    // Three rounds without a pass point at the setup.
    if (is_last && std::ranges::all_of(lane_, has_failed)) return;
    for (size_t at = 0; at < lane_.size(); ++at) {
      if (!standings_->is_cleared(lane_[at]) && !standings_->is_blamed(lane_[at])) find_new_partner(at);
    }
    for (size_t at = 0; at < lane_.size() && !is_last; ++at) {
      if (has_dispute(lane_[at])) find_new_partner(at);
    }
    for (size_t at = 0; at < lane_.size(); ++at) repeat_dispute(at);
  }

 private:
  [[nodiscard]] bool share_leaf(size_t one, size_t other) const {
    return run_->node_of(lane_[one]).leaf == run_->node_of(lane_[other]).leaf;
  }

  [[nodiscard]] bool has_dispute(size_t end) const {
    return std::ranges::any_of(standings_->meetings(end),
                               [&](const Meeting& meeting) { return standings_->is_disputed(end, meeting); });
  }

  [[nodiscard]] std::vector<size_t> free_places() const {
    std::vector<size_t> places;
    for (size_t at = 0; at < lane_.size(); ++at) {
      if (!taken_[at]) places.push_back(at);
    }
    return places;
  }

  void take(size_t one, size_t other) {
    taken_[one] = taken_[other] = true;
    out_->push_back({.ends = {lane_[one], lane_[other]}});
  }

  // The most trusted one that it has not met, and of those the nearest, so that the path is least in doubt.
  void find_new_partner(size_t at) {
    if (taken_[at]) return;
    std::optional<std::tuple<bool, bool, bool, size_t, size_t>> best;
    for (size_t other = 0; other < lane_.size(); ++other) {
      const size_t end = lane_[other];
      if (other == at || taken_[other] || standings_->is_blamed(end) || standings_->have_met(lane_[at], end))
        continue;
      const std::tuple cost(!standings_->is_cleared(end), has_dispute(end), !share_leaf(at, other),
                            std::max(at, other) - std::min(at, other), other);
      if (!best || cost < *best) best = cost;
    }
    if (best) take(at, std::get<4>(*best));
  }

  void repeat_dispute(size_t at) {
    const size_t end = lane_[at];
    for (const Meeting& meeting : standings_->meetings(end)) {
      if (taken_[at] || !standings_->is_disputed(end, meeting)) continue;
      const auto other = static_cast<size_t>(std::ranges::find(lane_, meeting.partner) - lane_.begin());
      if (other == lane_.size() || taken_[other]) continue;
      if (meeting.failure->result != TrialResult::slow ||
          ++slow_repeats_[standings_->route(end, meeting.partner)] <= kSlowRepeatsPerRoute)
        take(at, other);
    }
  }

  const NetworkRun* run_;
  const Standings* standings_;
  Lane lane_;
  std::vector<Trial>* out_;
  std::vector<bool> taken_;
  std::map<LeafRoute, unsigned> slow_repeats_;
};

TrialRound plan_pairs(const NetworkRun& run) {
  const Standings standings(run);
  TrialRound round{.kind = static_cast<RoundKind>(std::min<size_t>(run.rounds.size(), 2))};
  for (const Lane& lane : standings.lanes()) {
    LanePairing pairing(run, standings, lane, round.trials);
    if (round.kind == RoundKind::near) pairing.pair_near();
    if (round.kind == RoundKind::far) pairing.pair_far();
    if (round.kind == RoundKind::settle) pairing.settle(run.rounds.size() + 1 == kMostPairRounds);
  }
  return round;
}

// One communicator for each fabric, with the nodes of which nothing bad is known.
TrialRound plan_closing_run(const NetworkRun& run) {
  const Judgement judgement = judge_network(run);
  std::map<FabricKind, Trial> groups;
  std::set<std::pair<size_t, std::optional<unsigned>>> gpus;  // NCCL takes each only once
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    const RailEndpoint& endpoint = run.endpoints[end];
    if (judgement.nodes[endpoint.node] <= NetworkState::untested &&
        judgement.endpoints[end] == NetworkState::passed &&
        gpus.emplace(endpoint.node, endpoint.offer.gpu).second)
      groups[endpoint.offer.fabric].ends.push_back(end);
  }
  TrialRound round{.kind = RoundKind::all};
  for (auto& [fabric, group] : groups) {
    if (nodes_of_ends(run, group.ends).size() > 1) round.trials.push_back(std::move(group));
  }
  return round;
}

TrialRound plan_halves(const NetworkRun& run) {
  TrialRound round{.kind = RoundKind::bisect};
  for (const Trial& group : run.rounds.back().trials) {
    const std::vector<size_t> nodes = nodes_of_ends(run, group.ends);
    if (!is_failure(group.result) || nodes.size() < 4) continue;
    if (!std::ranges::all_of(group.ends, [&](size_t end) { return run.is_available(end); })) continue;
    const auto middle = std::ranges::find(group.ends, nodes[nodes.size() / 2],
                                          [&](size_t end) { return run.endpoints[end].node; });
    round.trials.push_back({.ends = {group.ends.begin(), middle}});
    round.trials.push_back({.ends = {middle, group.ends.end()}});
  }
  return round;
}

}  // namespace

std::vector<size_t> nodes_of_ends(const NetworkRun& run, const std::vector<size_t>& ends) {
  std::set<size_t> nodes;
  for (const size_t end : ends) nodes.insert(run.endpoints[end].node);
  return {nodes.begin(), nodes.end()};
}

TrialRound plan_round(const NetworkRun& run) {
  if (!run.rounds.empty() && !run.rounds.back().has_pairs()) return plan_halves(run);
  TrialRound pairs = run.rounds.size() < kMostPairRounds ? plan_pairs(run) : TrialRound();
  if (pairs.trials.empty()) return plan_closing_run(run);
  return pairs;
}

}  // namespace gpunode
