#include "network_check/report.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/codec.h"
#include "base/format.h"
#include "network_check/pairing.h"

namespace gpunode {
namespace {

struct EndpointFigures {
  unsigned passed = 0, failed = 0;
  std::optional<double> best;
  TrialResult symptom = TrialResult::passed;
};

Tree rounded_figure(std::optional<double> value) {
  return value ? Tree(std::round(*value * 100) / 100) : Tree();
}

std::vector<EndpointFigures> figures_of_endpoints(const NetworkRun& run, const Judgement& judgement) {
  std::vector<EndpointFigures> figures(run.endpoints.size());
  for (const TrialRound& round : run.rounds) {
    if (!round.has_pairs()) continue;
    for (const Trial& trial : round.trials) {
      for (const size_t end : trial.ends) {
        EndpointFigures& own = figures[end];
        own.passed += trial.result == TrialResult::passed ? 1 : 0;
        own.failed += is_failure(trial.result) ? 1U : 0U;
        const auto limits_it = [&](size_t other) {
          const double rate = run.endpoints[other].offer.rate;
          return (rate > 0 && rate < run.endpoints[end].offer.rate) ||
                 (judgement.endpoints[other] == NetworkState::failed &&
                  judgement.endpoints[end] != NetworkState::failed);
        };
        if (trial.speed > 0 && std::ranges::none_of(trial.ends, limits_it))
          own.best = std::max(own.best.value_or(0), trial.speed);
      }
    }
  }
  return figures;
}

Tree node_labels(const NetworkRun& run, const std::vector<size_t>& nodes) {
  Tree labels = Tree::List();
  for (const size_t node : nodes) labels.push(run.label(node));
  return labels;
}

Tree nodes_to_json(const NetworkRun& run, const Judgement& judgement) {
  std::vector<EndpointFigures> figures = figures_of_endpoints(run, judgement);
  for (const NetworkVerdict& verdict : judgement.verdicts) {
    for (const size_t end : verdict.ends)
      figures[end].symptom = std::max(figures[end].symptom, verdict.symptom);
  }
  Tree::List nodes;
  for (size_t node = 0, end = 0; node < run.nodes.size(); ++node) {
    Tree::List endpoints;
    for (; end < run.endpoints.size() && run.endpoints[end].node == node; ++end) {
      const RailEndpoint& endpoint = run.endpoints[end];
      const EndpointFigures& own = figures[end];
      endpoints.push_back(Tree::object(
          {{"rail", endpoint.offer.rail},
           {"state", name_of(judgement.endpoints[end])},
           {"symptom", Tree::text_or_null(is_failure(own.symptom) ? name_of(own.symptom) : "")},
           {"busbw", rounded_figure(own.best)},
           {"line_rate", endpoint.offer.rate > 0 ? rounded_figure(endpoint.offer.rate / 8) : Tree()},
           {"passed", own.passed},
           {"failed", own.failed},
           {"gpu", endpoint.offer.gpu},
           {"adapter", Tree::text_or_null(endpoint.offer.adapter)},
           {"fabric", name_of(endpoint.offer.fabric)},
           {"transport", Tree::text_or_null(endpoint.transport)},
           {"counters", encode(endpoint.counters)},
           {"set_aside", Tree::text_or_null(endpoint.offer.set_aside)}}));
    }
    nodes.push_back(Tree::object({{"name", run.label(node)},
                                  {"rank", node},
                                  {"leaf", Tree::text_or_null(run.nodes[node].leaf)},
                                  {"state", name_of(judgement.nodes[node])},
                                  {"set_aside", Tree::text_or_null(run.nodes[node].set_aside)}}));
    nodes.back().append("endpoints", std::move(endpoints));
  }
  return nodes;
}

Tree round_to_json(const NetworkRun& run, const TrialRound& round) {
  Tree failures = Tree::List();
  for (const Trial& trial : round.trials) {
    if (!is_failure(trial.result)) continue;
    failures.push(
        Tree::object({{"nodes", node_labels(run, nodes_of_ends(run, trial.ends))},
                      {"rail", round.has_pairs() ? Tree(run.endpoints[trial.ends[0]].offer.rail) : Tree()},
                      {"symptom", name_of(trial.result)},
                      {"detail", trial.detail}}));
  }
  const RoundFigures figures = figures_of_round(round);
  Tree document = Tree::object({{"kind", name_of(round.kind)},
                                {"seconds", rounded_figure(round.seconds)},
                                {"tests", round.trials.size()},
                                {"passed", figures.passed},
                                {"median_busbw", rounded_figure(figures.median)}});
  document.append("failures", std::move(failures));
  return document;
}

Tree network_verdict_to_json(const NetworkRun& run, const NetworkVerdict& verdict) {
  const bool is_adapter = verdict.kind == Culprit::adapter;
  return Tree::object(
      {{"kind", name_of(verdict.kind)},
       {"blames", verdict.blames()},
       {"symptom", name_of(verdict.symptom)},
       {"intermittent", verdict.is_intermittent},
       {"nodes", node_labels(run, nodes_of_ends(run, verdict.ends))},
       {"rails", encode(rails_of_ends(run, verdict.ends))},
       {"adapter", Tree::text_or_null(is_adapter ? run.endpoints[verdict.ends[0]].offer.adapter : "")},
       {"leaves", leaves_of_ends(run, verdict.ends)},
       {"summary", verdict.summary},
       {"evidence", verdict.evidence}});
}

}  // namespace

RoundFigures figures_of_round(const TrialRound& round) {
  RoundFigures figures;
  std::vector<double> speeds;
  for (const Trial& trial : round.trials) {
    if (trial.result == TrialResult::passed) speeds.push_back(trial.speed);
    if (is_failure(trial.result)) ++figures.failed;
  }
  std::ranges::sort(speeds);
  figures.passed = speeds.size();
  if (!speeds.empty()) figures.median = speeds[speeds.size() / 2];
  return figures;
}

std::string hosts_in_states(const NetworkRun& run, const Judgement& judgement, NetworkState least,
                            NetworkState most) {
  std::vector<size_t> nodes;
  for (size_t node = 0; node < run.nodes.size(); ++node) {
    if (judgement.nodes[node] >= least && judgement.nodes[node] <= most) nodes.push_back(node);
  }
  return host_list(run, nodes);
}

Strings network_notes(const NetworkRun& run) {
  Strings notes = run.notes;
  std::vector<size_t> over_tcp;
  std::vector<size_t> counting;
  for (size_t end = 0; end < run.endpoints.size(); ++end) {
    const RailEndpoint& endpoint = run.endpoints[end];
    if (endpoint.offer.fabric == FabricKind::tcp && !endpoint.transport.empty()) over_tcp.push_back(end);
    if (!endpoint.counters.empty()) counting.push_back(end);
  }
  const auto note = [&](std::string_view text, const std::vector<size_t>& ends) {
    if (!ends.empty())
      notes.push_back(fmt::format("{}: {}", text, describe_nodes(run, nodes_of_ends(run, ends))));
  };
  note("tested over TCP, since their GPUs have no RDMA adapter", over_tcp);
  note("error counters of ports rose during the run", counting);
  if (!run.rounds.empty() && run.rounds.back().has_pairs())
    notes.emplace_back("the nodes were not run all together");
  if (!run.cut_short.empty()) notes.push_back(run.cut_short);
  return notes;
}

Tree network_check_to_json(const NetworkRun& run, const Judgement& judgement) {
  const auto hosts = [&](NetworkState least, NetworkState most) {
    return hosts_in_states(run, judgement, least, most);
  };
  std::set<unsigned> rails;
  for (const RailEndpoint& endpoint : run.endpoints) rails.insert(endpoint.offer.rail);
  Tree document = Tree::object(
      {{"schema", "gpunode.check-network/1"},
       {"status", name_of(judgement.status)},
       {"reason", judgement.reason},
       {"started", run.started},
       {"seconds", rounded_figure(run.seconds)},
       {"hosts", Tree::object({{"passed", hosts(NetworkState::passed, NetworkState::passed)},
                               {"failed", hosts(NetworkState::failed, NetworkState::failed)},
                               {"not_passed", hosts(NetworkState::untested, NetworkState::failed)}})},
       {"notes", network_notes(run)},
       {"rails", encode(std::vector(rails.begin(), rails.end()))}});
  Tree& verdicts = document.append("verdicts", Tree::List());
  for (const NetworkVerdict& verdict : judgement.verdicts)
    verdicts.push(network_verdict_to_json(run, verdict));
  Tree& gaps = document.append("not_covered", Tree::List());
  for (const Uncovered& gap : judgement.not_covered) {
    gaps.push(Tree::object(
        {{"nodes", node_labels(run, gap.nodes)}, {"rails", encode(gap.rails)}, {"reason", gap.reason}}));
  }
  Tree& rounds = document.append("rounds", Tree::List());
  for (const TrialRound& round : run.rounds) rounds.push(round_to_json(run, round));
  document.append("nodes", nodes_to_json(run, judgement));
  return document;
}

}  // namespace gpunode
