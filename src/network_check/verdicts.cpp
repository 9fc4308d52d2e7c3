#include "network_check/verdicts.h"

#include <algorithm>

#include "base/format.h"
#include "fleet/host_range.h"
#include "network_check/culprits.h"
#include "network_check/pairing.h"

namespace gpunode {
namespace {

constexpr size_t kMostCounterLines = 4;

std::string_view symptom_words(TrialResult symptom) {
  if (symptom == TrialResult::slow) return "is slow";
  if (symptom == TrialResult::hang) return "hangs";
  if (symptom == TrialResult::wrong) return "gives wrong sums";
  return symptom == TrialResult::tcp ? "falls back to TCP" : "fails";
}

std::string summarise_verdict(const NetworkRun& run, const NetworkVerdict& verdict) {
  const std::string nodes = describe_nodes(run, nodes_of_ends(run, verdict.ends));
  const std::string rails = describe_rails(rails_of_ends(run, verdict.ends));
  const Strings leaves = leaves_of_ends(run, verdict.ends);
  const std::string route =
      leaves.size() == 2 ? fmt::format("{} and {} ({})", leaves[0], leaves[1], nodes) : nodes;
  const std::string does =
      fmt::format("{}{}", symptom_words(verdict.symptom), verdict.is_intermittent ? " at times" : "");
  const size_t first = verdict.ends.front();
  switch (verdict.kind) {
    case Culprit::leaf_switch:
      return fmt::format("switch {} {} on {}, for all its nodes: {}", join(leaves), does, rails, nodes);
    case Culprit::node:
      return fmt::format("{} {} on every rail that was tested", nodes, does);
    case Culprit::adapter:
      return fmt::format("{} ({}, GPU {}) {}", run.end_label(first), rails,
                         run.endpoints[first].offer.gpu.value_or(0), does);
    case Culprit::setup:
      return fmt::format("every pair {} on {}, so look at what the nodes share", does, rails);
    case Culprit::path:
      return fmt::format("the path between {} {} on {}; the ends pass with others", route, does, rails);
    case Culprit::pair:
      return fmt::format("the pair {} {} on {}; the tests cannot tell which end is at fault", nodes, does,
                         rails);
    case Culprit::group:
      return fmt::format("the group {} {} with NCCL's own settings, though its pairs pass", nodes, does);
    case Culprit::unsettled:
      return fmt::format("a test of {} {} on {}; that is too little to blame an endpoint", nodes, does,
                         rails);
    case Culprit::congestion:
      break;
  }
  return fmt::format("pairs of {} are slow on {} only while all others run", route, rails);
}

void add_counter_evidence(const NetworkRun& run, NetworkVerdict& verdict) {
  size_t lines = 0;
  for (const size_t end : verdict.ends) {
    Strings rises;
    for (const auto& [name, rise] : run.endpoints[end].counters)
      rises.push_back(fmt::format("{} +{}", name, rise));
    if (!rises.empty() && ++lines <= kMostCounterLines)
      verdict.evidence.push_back(fmt::format("{} counted {}", run.end_label(end), join(rises)));
  }
}

void assign_states(const NetworkRun& run, const Standings& standings, Judgement& judgement) {
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    const bool passed = standings.is_cleared(end) && run.is_available(end);
    judgement.endpoints.push_back(passed ? NetworkState::passed : NetworkState::untested);
  }
  for (const NetworkVerdict& verdict : judgement.verdicts) {
    if (verdict.kind == Culprit::congestion) continue;
    for (const size_t end : verdict.ends) {
      const bool is_blamed = verdict.blames() && standings.is_blamed(end);
      judgement.endpoints[end] =
          std::max(judgement.endpoints[end], is_blamed ? NetworkState::failed : NetworkState::suspect);
    }
  }
  for (const RankedNode& node : run.nodes)
    judgement.nodes.push_back(node.set_aside.empty() ? NetworkState::passed : NetworkState::untested);
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    NetworkState& state = judgement.nodes[run.endpoints[end].node];
    state = std::max(state, judgement.endpoints[end]);
  }
}

std::vector<Uncovered> list_uncovered(const NetworkRun& run, const Judgement& judgement) {
  std::map<std::pair<size_t, std::string>, std::vector<unsigned>> gaps;
  std::set<std::string> of_others;  // the reasons that do not lie with the node itself
  for (size_t node = 0; node < run.nodes.size(); ++node) {
    if (!run.nodes[node].set_aside.empty()) gaps[{node, run.nodes[node].set_aside}] = {};
  }
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    const auto& [node, offer, transport, counters] = run.endpoints[end];
    if (judgement.endpoints[end] != NetworkState::untested || !run.nodes[node].set_aside.empty()) continue;
    const std::string unpaired =
        run.cut_short.empty() ? fmt::format("no other node had a working {} endpoint for it", offer.fabric)
                              : run.cut_short;
    if (offer.set_aside.empty()) of_others.insert(unpaired);
    gaps[{node, offer.set_aside.empty() ? unpaired : offer.set_aside}].push_back(offer.rail);
  }
  std::map<std::pair<std::string, std::vector<unsigned>>, std::vector<size_t>> alike;
  for (const auto& [gap, rails] : gaps) alike[{gap.second, rails}].push_back(gap.first);
  std::vector<Uncovered> uncovered;
  uncovered.reserve(alike.size());
  for (const auto& [gap, nodes] : alike)
    uncovered.push_back({gap.first, nodes, gap.second, of_others.contains(gap.first)});
  std::ranges::stable_sort(uncovered, {}, &Uncovered::is_of_others);
  for (const TrialRound& round : run.rounds) {
    for (const Trial& group : round.trials) {
      if (round.kind == RoundKind::all && group.result != TrialResult::passed && !is_failure(group.result))
        uncovered.push_back(
            {"the run of all nodes together broke off", nodes_of_ends(run, group.ends), {}, true});
    }
  }
  return uncovered;
}

void conclude_network(const NetworkRun& run, Judgement& judgement) {
  const std::vector<NetworkVerdict>& verdicts = judgement.verdicts;
  const auto passed = static_cast<size_t>(std::ranges::count(judgement.nodes, NetworkState::passed));
  if (!verdicts.empty() && verdicts.front().kind != Culprit::congestion) {
    judgement.status =
        verdicts.front().kind == Culprit::unsettled ? CheckStatus::unknown : CheckStatus::failed;
    judgement.reason = verdicts.front().summary;
    if (verdicts.size() > 1) judgement.reason += fmt::format(" (and {} more)", verdicts.size() - 1);
  } else if (run.nodes.size() == 1) {
    judgement.reason = "a network test needs two nodes, and this run has one";
  } else if (!run.cut_short.empty()) {
    judgement.reason = run.cut_short;
  } else if (!judgement.not_covered.empty()) {
    const Uncovered& first = judgement.not_covered.front();
    judgement.reason =
        fmt::format("{} of {} passed; not covered: {}: {}", passed, count_of(run.nodes.size(), "node"),
                    describe_nodes(run, first.nodes), first.reason);
  } else {
    const bool is_tcp = std::ranges::all_of(
        run.endpoints, [](const RailEndpoint& end) { return end.offer.fabric == FabricKind::tcp; });
    judgement.status = CheckStatus::passed;
    judgement.reason = fmt::format("{} of {} passed{}", count_of(run.endpoints.size(), "endpoint"),
                                   count_of(passed, "node"), is_tcp ? ", over TCP" : "");
  }
}

}  // namespace

Judgement judge_network(const NetworkRun& run) {
  const Standings standings(run);
  Judgement judgement{.verdicts = find_culprits(run, standings)};
  for (NetworkVerdict& verdict : judgement.verdicts) {
    verdict.summary = summarise_verdict(run, verdict);
    add_counter_evidence(run, verdict);
  }
  assign_states(run, standings, judgement);
  judgement.not_covered = list_uncovered(run, judgement);
  conclude_network(run, judgement);
  return judgement;
}

std::string host_list(const NetworkRun& run, const std::vector<size_t>& nodes) {
  Views names;
  for (const size_t node : nodes) {
    if (!run.nodes[node].name.empty()) names.emplace_back(run.nodes[node].name);
  }
  std::ranges::sort(names, host_comes_before);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return fold_hosts(names);
}

std::string describe_nodes(const NetworkRun& run, const std::vector<size_t>& nodes) {
  Strings parts = {host_list(run, nodes)};
  if (parts.front().empty()) parts.clear();
  for (const size_t node : nodes) {
    if (run.nodes[node].name.empty()) parts.push_back(run.label(node));
  }
  return join_some(parts, 8);
}

std::vector<unsigned> rails_of_ends(const NetworkRun& run, const std::vector<size_t>& ends) {
  std::set<unsigned> rails;
  for (const size_t end : ends) rails.insert(run.endpoints[end].offer.rail);
  return {rails.begin(), rails.end()};
}

std::string describe_rails(const std::vector<unsigned>& rails) {
  Strings numbers;
  for (const unsigned rail : rails) numbers.push_back(std::to_string(rail));
  return (rails.size() == 1 ? "rail " : "rails ") + join(numbers);
}

Strings leaves_of_ends(const NetworkRun& run, const std::vector<size_t>& ends) {
  Strings leaves;
  for (const size_t end : ends) {
    if (!run.node_of(end).leaf.empty()) add_once(leaves, run.node_of(end).leaf);
  }
  return leaves;
}

}  // namespace gpunode
