#include "network_check/culprits.h"

#include <algorithm>
#include <utility>

#include "network_check/pairing.h"

namespace gpunode {
namespace {

constexpr size_t kMostEvidence = 4;
// So many slow pairs at once are no chance, even where the leaves are not known.
constexpr size_t kSlowPairsOfCongestion = 3;

bool was_repeated(const Meeting* dispute) { return dispute->passed + dispute->failed > 1; }
bool was_slow(const Meeting* dispute) { return dispute->failure->result == TrialResult::slow; }

class CulpritSearch {
 public:
  CulpritSearch(const NetworkRun& run, const Standings& standings)
      : run_(&run), standings_(&standings), tested_(run.nodes.size()), blamed_(run.nodes.size()) {
    for (size_t end = 0; end < run.endpoints.size(); ++end) {
      if (is_tested(end)) tested_[run.endpoints[end].node].push_back(end);
      if (standings.is_blamed(end)) blamed_[run.endpoints[end].node].push_back(end);
    }
  }

  std::vector<NetworkVerdict> search() {
    for (Lane lane : standings_->lanes()) {
      std::erase_if(lane, [&](size_t end) { return !is_tested(end); });
      blame_switches(lane);
      name_suspects(lane);
      name_paths(lane);
    }
    for (size_t node = 0; node < blamed_.size(); ++node) blame_node(node);
    name_groups();
    std::ranges::stable_sort(verdicts_, {}, &NetworkVerdict::kind);
    return std::move(verdicts_);
  }

 private:
  [[nodiscard]] bool is_tested(size_t end) const { return !standings_->meetings(end).empty(); }

  [[nodiscard]] std::vector<const Trial*> failures_of(const std::vector<size_t>& ends) const {
    std::vector<const Trial*> failures;
    for (const size_t end : ends) {
      for (const Meeting& meeting : standings_->meetings(end)) {
        if (meeting.failure != nullptr) failures.push_back(meeting.failure);
      }
    }
    return failures;
  }

  // The commonest, and of those the mildest: a graver one may have been a partner's.
  static TrialResult symptom_of(const std::vector<const Trial*>& failures) {
    std::map<TrialResult, size_t> counts;
    for (const Trial* trial : failures) ++counts[trial->result];
    return std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first;
  }

  // The same finding on another rail joins the earlier verdict.
  NetworkVerdict& add(Culprit kind, const std::vector<size_t>& ends,
                      const std::vector<const Trial*>& failures) {
    const TrialResult symptom = symptom_of(failures);
    const auto [place, is_new] = places_.emplace(
        std::tuple(kind, symptom, kind == Culprit::adapter ? ends : nodes_of_ends(*run_, ends)),
        verdicts_.size());
    if (is_new) verdicts_.push_back({.kind = kind, .symptom = symptom});
    NetworkVerdict& verdict = verdicts_[place->second];
    verdict.ends.insert(verdict.ends.end(), ends.begin(), ends.end());
    for (const Trial* trial : failures) {
      if (verdict.evidence.size() == kMostEvidence) break;
      const std::string pair =
          run_->end_label(trial->ends[0]) + " with " + run_->end_label(trial->ends[1]) + ": ";
      add_once(verdict.evidence, (kind == Culprit::group ? "" : pair) + trial->detail);
    }
    return verdict;
  }

  void blame(Culprit kind, const std::vector<size_t>& ends) {
    std::vector<const Trial*> proofs = failures_of(ends);
    std::erase_if(proofs, [&](const Trial* trial) {
      return std::ranges::none_of(trial->ends, [&](size_t end) { return standings_->is_cleared(end); });
    });
    add(kind, ends, proofs).is_intermittent =
        std::ranges::all_of(ends, [&](size_t end) { return standings_->is_cleared(end); });
  }

  // Two faults under a leaf of two nodes are the switch's only if they look the same.
  [[nodiscard]] bool fail_alike(size_t one, size_t other) const {
    const auto rails = [&](size_t end) { return rails_of_ends(*run_, blamed_[run_->endpoints[end].node]); };
    return rails(one) == rails(other) && symptom_of(failures_of({one})) == symptom_of(failures_of({other}));
  }

  void blame_switches(const Lane& lane) {
    std::map<std::string_view, Lane> leaves;
    for (const size_t end : lane) leaves[run_->node_of(end).leaf].push_back(end);
    for (const auto& [leaf, ends] : leaves) {
      if (leaf.empty() || ends.size() < 2) continue;
      // A large leaf can have more suspects than four rounds have cleared partners for.
      const auto blamed = std::ranges::count_if(ends, [&](size_t end) { return standings_->is_blamed(end); });
      const bool all_fail = std::ranges::all_of(
          ends, [&](size_t end) { return standings_->is_blamed(end) || !standings_->is_cleared(end); });
      if (blamed < 2 || !all_fail || (ends.size() == 2 && !fail_alike(ends[0], ends[1]))) continue;
      blame(Culprit::leaf_switch, ends);
      behind_switch_.insert(ends.begin(), ends.end());
    }
  }

  void blame_node(size_t node) {
    std::vector<size_t> ends = blamed_[node];
    std::erase_if(ends, [&](size_t end) { return behind_switch_.contains(end); });
    if (ends.empty()) return;
    const bool has_adapter = !run_->endpoints[ends.front()].offer.adapter.empty();
    if (blamed_[node] == tested_[node] && (ends.size() > 1 || !has_adapter))
      return blame(Culprit::node, ends);
    for (const size_t end : ends) blame(Culprit::adapter, {end});
  }

  // Those that never passed, and cannot be blamed.
  void name_suspects(const Lane& lane) {
    if (lane.empty()) return;
    if (std::ranges::none_of(lane, [&](size_t end) { return standings_->is_cleared(end); })) {
      add(lane.size() == 2 ? Culprit::pair : Culprit::setup, lane, failures_of(lane));
      return;
    }
    for (const size_t end : lane) {
      if (standings_->is_cleared(end) || standings_->is_blamed(end) || behind_switch_.contains(end)) continue;
      const auto is_excuse = [&](const Meeting& meeting) { return standings_->is_blamed(meeting.partner); };
      if (!std::ranges::all_of(standings_->meetings(end), is_excuse))
        add(Culprit::unsettled, {end}, failures_of({end}));
    }
  }

  static Culprit judge_repeat(const Meeting* dispute, bool may_be_congested) {
    if (dispute->failed > 1) return dispute->passed == 0 ? Culprit::path : Culprit::pair;
    return was_slow(dispute) && may_be_congested ? Culprit::congestion : Culprit::unsettled;
  }

  void judge_route(const LeafRoute& route, const std::vector<const Meeting*>& disputes) {
    const bool may_be_congested =
        std::get<1>(route) != std::get<2>(route) ||
        std::cmp_greater_equal(std::ranges::count_if(disputes, was_slow), kSlowPairsOfCongestion);
    // Not all of a route's pairs are repeated. If those with one symptom agree, they stand for the others.
    std::map<TrialResult, std::set<Culprit>> samples;
    for (const Meeting* dispute : disputes) {
      if (was_repeated(dispute))
        samples[dispute->failure->result].insert(judge_repeat(dispute, may_be_congested));
    }
    std::map<Culprit, std::vector<const Trial*>> failures;
    for (const Meeting* dispute : disputes) {
      const std::set<Culprit>& sample = samples[dispute->failure->result];
      const Culprit presumed = sample.size() == 1 ? *sample.begin() : Culprit::unsettled;
      failures[was_repeated(dispute) ? judge_repeat(dispute, may_be_congested) : presumed].push_back(
          dispute->failure);
    }
    for (const auto& [kind, trials] : failures) {
      std::set<size_t> ends;
      for (const Trial* trial : trials) ends.insert(trial->ends.begin(), trial->ends.end());
      add(kind, {ends.begin(), ends.end()}, trials).is_intermittent =
          kind == Culprit::pair || kind == Culprit::unsettled;
    }
  }

  void name_paths(const Lane& lane) {
    std::map<LeafRoute, std::vector<const Meeting*>> routes;
    for (const size_t end : lane) {
      for (const Meeting& meeting : standings_->meetings(end)) {
        if (end < meeting.partner && standings_->is_disputed(end, meeting))
          routes[standings_->route(end, meeting.partner)].push_back(&meeting);
      }
    }
    for (const auto& [route, disputes] : routes) judge_route(route, disputes);
  }

  // The smallest groups that fail. If all their nodes do, the halving has told nothing.
  void name_groups() {
    std::vector<const Trial*> smallest;
    std::set<size_t> named;
    for (auto round = run_->rounds.rbegin(); round != run_->rounds.rend() && !round->has_pairs(); ++round) {
      for (const Trial& group : round->trials) {
        const auto is_named = [&](size_t end) { return named.contains(end); };
        if (!is_failure(group.result)) continue;
        if (std::ranges::all_of(group.ends, is_named))
          std::erase_if(smallest,
                        [&](const Trial* part) { return std::ranges::includes(group.ends, part->ends); });
        else if (std::ranges::any_of(group.ends, is_named))
          continue;
        smallest.push_back(&group);
        named.insert(group.ends.begin(), group.ends.end());
      }
    }
    for (const Trial* group : smallest) add(Culprit::group, group->ends, {group});
  }

  const NetworkRun* run_;
  const Standings* standings_;
  std::vector<std::vector<size_t>> tested_, blamed_;  // by node
  std::set<size_t> behind_switch_;
  std::vector<NetworkVerdict> verdicts_;
  std::map<std::tuple<Culprit, TrialResult, std::vector<size_t>>, size_t> places_;
};

}  // namespace

std::vector<NetworkVerdict> find_culprits(const NetworkRun& run, const Standings& standings) {
  return CulpritSearch(run, standings).search();
}

}  // namespace gpunode
