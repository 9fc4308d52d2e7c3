#include "network_check/standings.h"

#include <algorithm>

#include "base/format.h"
#include "checks/steps.h"

namespace gpunode {
namespace {

constexpr double kLeastShareOfMedian = 0.8;
constexpr double kLeastShareOverTcp = 0.5;  // its speed follows the CPUs' load

// Pairs of one class should be about as fast.
using SpeedClass = std::pair<FabricKind, double>;

SpeedClass speed_class(const NetworkRun& run, const Trial& trial) {
  const EndpointOffer& one = run.endpoints[trial.ends.front()].offer;
  return {one.fabric, std::min(one.rate, run.endpoints[trial.ends.back()].offer.rate)};
}

std::map<SpeedClass, double> median_speeds(const NetworkRun& run, const TrialRound& round) {
  std::map<SpeedClass, std::vector<double>> speeds;
  for (const Trial& trial : round.trials) {
    if (trial.result <= TrialResult::slow) speeds[speed_class(run, trial)].push_back(trial.speed);
  }
  std::map<SpeedClass, double> medians;
  for (auto& [kind, figures] : speeds) {
    std::ranges::sort(figures);
    medians[kind] = figures[figures.size() / 2];
  }
  return medians;
}

// A settling round consists of suspects, so it is held to the slower of the two full rounds.
std::map<SpeedClass, double> usual_speeds(const NetworkRun& run) {
  if (run.rounds.back().kind != RoundKind::settle) return median_speeds(run, run.rounds.back());
  std::map<SpeedClass, double> usual = median_speeds(run, run.rounds[0]);
  for (const auto& [kind, far] : median_speeds(run, run.rounds[1])) {
    double& speed = usual.emplace(kind, far).first->second;
    speed = std::min(speed, far);
  }
  return usual;
}

}  // namespace

Standings::Standings(const NetworkRun& run)
    : run_(&run), meetings_(run.endpoints.size()), cleared_(run.endpoints.size()) {
  std::map<std::tuple<unsigned, FabricKind, std::string_view>, Lane> leaves;
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    const EndpointOffer& offer = run.endpoints[end].offer;
    leaves[{offer.rail, offer.fabric, run.node_of(end).leaf}].push_back(end);
  }
  std::optional<std::pair<unsigned, FabricKind>> last;
  for (const auto& [place, ends] : leaves) {
    const std::pair lane(std::get<0>(place), std::get<1>(place));
    if (last != lane) lanes_.emplace_back();
    last = lane;
    lanes_.back().insert(lanes_.back().end(), ends.begin(), ends.end());
  }
  for (const TrialRound& round : run.rounds) {
    if (!round.has_pairs()) continue;
    for (const Trial& trial : round.trials) record(trial);
  }
  for (size_t end = 0; end < run.endpoints.size(); ++end) blamed_.push_back(deserves_blame(end));
}

void Standings::record(const Trial& trial) {
  const bool passed = trial.result == TrialResult::passed;
  if (!passed && !is_failure(trial.result)) return;
  if (passed) working_routes_.insert(route(trial.ends[0], trial.ends[1]));
  for (size_t side = 0; side < 2; ++side) {
    const size_t end = trial.ends[side];
    const size_t partner = trial.ends[1 - side];
    if (!have_met(end, partner)) meetings_[end].push_back({.partner = partner});
    Meeting& meeting = *std::ranges::find(meetings_[end], partner, &Meeting::partner);
    ++(passed ? meeting.passed : meeting.failed);
    if (passed) {
      cleared_[end] = true;
    } else if (meeting.failure == nullptr || meeting.failure->result < trial.result) {
      meeting.failure = &trial;
    }
  }
}

bool Standings::have_met(size_t one, size_t other) const {
  return std::ranges::count(meetings_[one], other, &Meeting::partner) > 0;
}

LeafRoute Standings::route(size_t one, size_t other) const {
  const auto [first, second] = std::minmax(run_->node_of(one).leaf, run_->node_of(other).leaf);
  return {run_->endpoints[one].offer.rail, first, second};
}

bool Standings::is_disputed(size_t end, const Meeting& meeting) const {
  return meeting.failed > 0 && cleared_[end] && cleared_[meeting.partner] && !blamed_[end] &&
         !blamed_[meeting.partner];
}

// One that has failed with another cleared endpoint too may have an intermittent fault of its own.
bool Standings::is_witness(size_t witness, size_t accused) const {
  return std::ranges::none_of(meetings_[witness], [&](const Meeting& meeting) {
    return meeting.failed > 0 && meeting.partner != accused && cleared_[meeting.partner];
  });
}

bool Standings::deserves_blame(size_t end) const {
  unsigned partners = 0;
  unsigned witnesses = 0;
  unsigned on_working_routes = 0;
  for (const Meeting& meeting : meetings_[end]) {
    if (meeting.failed == 0 || !cleared_[meeting.partner]) continue;
    const bool counts = is_witness(meeting.partner, end);
    if (cleared_[end] && !counts) continue;
    const bool is_near = run_->node_of(end).leaf == run_->node_of(meeting.partner).leaf;
    ++partners;
    witnesses += counts ? 1 : 0;
    on_working_routes += is_near || working_routes_.contains(route(end, meeting.partner)) ? 1U : 0U;
  }
  if (cleared_[end]) return on_working_routes >= 2;
  if (witnesses < 2 && partners < 3) return false;
  // If it has failed only where no pair gets through, and its own leaf works, a test there has to decide.
  return on_working_routes > 0 || !working_routes_.contains(route(end, end));
}

void judge_last_round(NetworkRun& run, double least_share) {
  std::map<SpeedClass, double> usual = usual_speeds(run);
  for (Trial& trial : run.rounds.back().trials) {
    if (trial.result != TrialResult::passed) continue;
    const SpeedClass kind = speed_class(run, trial);
    const auto require_share = [&](double share, double whole, std::string_view name) {
      if (trial.speed >= share * whole) return;
      trial.result = TrialResult::slow;
      trial.detail = fmt::format("{} GB/s, {:.0f}% of {} ({})", format_figure(trial.speed),
                                 100 * trial.speed / whole, name, format_figure(whole));
    };
    require_share(kind.first == FabricKind::tcp ? kLeastShareOverTcp : kLeastShareOfMedian, usual[kind],
                  "the median");
    require_share(least_share, kind.second / 8, "the line rate");
  }
}

}  // namespace gpunode
