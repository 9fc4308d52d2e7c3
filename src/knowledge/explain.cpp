#include "knowledge/explain.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace gpunode {
namespace {

// Any cause of an earlier tier outranks all causes of a later one.
enum class Tier : uint8_t { proven, likely, application, network, weak, incidental, old };

struct Candidate {
  Cause cause;
  Tier tier = Tier::old;
  double votes = 0;
};

Tier tier_of(const Clue& clue) {
  if (clue.is_old) return Tier::old;
  if (clue.strength == Strength::incidental) return Tier::incidental;
  const CatalogEntry& first = *find_entry(clue.causes.front());
  // A peer's crash can cause a network error, but that error says more than the timeouts that follow it.
  if (clue.strength >= Strength::weak) return first.layer == Layer::network ? Tier::network : Tier::weak;
  // A broken node also makes programs fail, so a program's fault ranks below any sign of a broken node.
  if (first.layer == Layer::workload && first.severity == Severity::info) return Tier::application;
  return clue.strength == Strength::decisive ? Tier::proven : Tier::likely;
}

// A clue has one vote, which its causes share as 1 : 1/2 : 1/3 and so on.
double share_of(size_t place, size_t count) {
  double total = 0;
  for (size_t at = 1; at <= count; ++at) total += 1.0 / static_cast<double>(at);
  return 1.0 / static_cast<double>(place + 1) / total;
}

// If a stronger clue points at one of an ambiguous clue's causes, its other causes are dropped.
Strings remaining_causes(const Clue& clue, const std::vector<Clue>& clues) {
  Strings confirmed;
  for (const Clue& other : clues) {
    if (tier_of(other) < tier_of(clue) && has(clue.causes, other.causes.front())) {
      add_once(confirmed, other.causes.front());
    }
  }
  return confirmed.empty() ? clue.causes : confirmed;
}

// No context outweighs a proof.
Strings ranked_causes(const Clue& clue, const std::vector<Clue>& clues, const Contexts& contexts) {
  Strings causes = remaining_causes(clue, clues);
  if (causes != clue.causes) return causes;
  causes = rank_in_context(causes, contexts);
  if (clue.strength == Strength::decisive) {
    std::erase(causes, clue.causes.front());
    causes.insert(causes.begin(), clue.causes.front());
  }
  return causes;
}

// The first place that logged this cause. A later line may add to it, as srun's does to slurmstepd's.
LogOrigin origin_of(const Cause& cause, const std::vector<Clue>& clues) {
  const auto strongest = std::ranges::find(clues, cause.matched, &Clue::text);
  std::map<size_t, const LogOrigin*> in_order;
  for (const Clue& clue : clues) {
    const bool is_alike = !clue.causes.empty() && clue.causes.front() == strongest->causes.front();
    const bool only_waited = clue.strength == Strength::victim && tier_of(clue) != Tier::network;
    if (is_alike && !only_waited && tier_of(clue) == tier_of(*strongest))
      in_order.emplace(clue.position, &clue.origin);
  }
  LogOrigin origin;
  for (const auto& [position, later] : in_order) complete_origin(origin, *later);
  return origin;
}

// A launcher's report places a message that has no prefix, and the rank that logged the cause is no victim.
void place_first_failure(Explanation& explanation, const std::vector<Clue>& clues) {
  if (explanation.causes.empty()) return;
  Cause& cause = explanation.causes.front();
  JobFailure& job = explanation.job;
  if (std::ranges::find(clues, cause.matched, &Clue::text)->strength >= Strength::victim) return;
  complete_origin(cause.origin, job.first);
  if (cause.origin.is_placed()) job.peer.clear();
  if (cause.origin.rank || !job.victims.empty()) job.first = cause.origin;
  if (cause.origin.rank) std::erase(job.victims, *cause.origin.rank);
}

// Keeps the strongest clue for each list of causes, so that two messages about one fault get one vote.
std::vector<Clue> distinct_clues(std::vector<Clue> clues) {
  std::ranges::stable_sort(clues, {}, tier_of);
  // Once a rank is known to have failed, the complaints of those that waited for it add nothing.
  if (const Tier best = clues.empty() ? Tier::old : tier_of(clues.front()); best < Tier::weak)
    std::erase_if(
        clues, [&](const Clue& clue) { return clue.strength == Strength::victim && tier_of(clue) > best; });
  std::set<Strings> seen;
  std::vector<Clue> distinct;
  for (Clue& clue : clues) {
    if (seen.insert(clue.causes).second) distinct.push_back(std::move(clue));
  }
  return distinct;
}

std::vector<Candidate> count_votes(const std::vector<Clue>& clues, const Contexts& contexts) {
  constexpr double kWeightOfWeakerClue = 0.25;
  std::map<std::string, Candidate> by_id;
  for (const Clue& clue : clues) {
    const Strings causes = ranked_causes(clue, clues, contexts);
    for (size_t place = 0; place < causes.size(); ++place) {
      const bool decisive = clue.strength == Strength::decisive && place == 0 && !clue.is_old;
      const Tier tier = decisive ? tier_of(clue) : std::max(tier_of(clue), Tier::likely);
      Candidate& candidate = by_id[causes[place]];
      // The port that bounced says more about a flap than its peers' failed sends do.
      const bool names_it = tier == Tier::network && tier == candidate.tier && clue.causes.size() == 1;
      if (candidate.cause.entry == nullptr || tier < candidate.tier || names_it) {
        candidate.cause = {find_entry(causes[place]), clue.text, decisive, clue.is_old};
        candidate.tier = tier;
      }
      candidate.votes += share_of(place, causes.size()) * (tier > candidate.tier ? kWeightOfWeakerClue : 1);
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(by_id.size());
  for (auto& [id, candidate] : by_id) candidates.push_back(std::move(candidate));
  return candidates;
}

// Among proven causes, the root is the most severe one in the lowest layer. The catalog is in layer order.
auto rank_of(const Candidate& candidate) {
  const double votes = candidate.tier == Tier::proven ? 0 : candidate.votes;
  return std::tuple(candidate.tier, -votes, candidate.cause.entry->severity, candidate.cause.entry);
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t at = 1; at < row.size(); ++at) {
      const size_t replaced = diagonal + (letter == to[at - 1] ? 0 : 1);
      diagonal = row[at];
      row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

Explanation explain_clues(const TextEvidence& evidence) {
  std::vector<Clue> clues = evidence.clues;
  std::erase_if(clues, [](const Clue& clue) { return clue.causes.empty(); });
  // A rank that lived to wait for the first failure was not stopped by its own vague complaint.
  if (evidence.job.first.rank) {
    std::erase_if(clues, [&](const Clue& clue) {
      return tier_of(clue) >= Tier::network && clue.strength != Strength::victim && clue.origin.rank &&
             std::ranges::binary_search(evidence.job.victims, *clue.origin.rank);
    });
  }
  Explanation explanation{.job = evidence.job, .listing = evidence.listing};
  if (clues.empty()) explanation.reporter = evidence.reporter;
  if (const auto& reporter = explanation.reporter; reporter && !reporter->causes.empty())
    clues.push_back(
        {.text = reporter->line, .causes = reporter->causes, .origin = read_origin(reporter->line)});
  std::vector<Candidate> candidates = count_votes(distinct_clues(clues), evidence.contexts);
  std::ranges::sort(candidates, {}, rank_of);
  Strings undecided;
  for (Candidate& candidate : candidates) {
    candidate.cause.origin = origin_of(candidate.cause, clues);
    if (!candidate.cause.decisive) undecided.push_back(candidate.cause.entry->id);
    explanation.causes.push_back(std::move(candidate.cause));
  }
  place_first_failure(explanation, clues);
  explanation.context = contexts_bearing_on(undecided, evidence.contexts);

  std::set<std::string> noted;
  for (const Clue& clue : evidence.clues) {
    if (clue.note && noted.insert(clue.text).second) explanation.codes.push_back(*clue.note);
  }
  return explanation;
}

Explanation explain_text(std::string_view text) {
  ClueCollector collector;
  collector.feed(text);
  return explain_clues(collector.finish());
}

std::string nearest_id(std::string_view word) {
  constexpr size_t kShortest = 5;
  constexpr size_t kLongest = 64;
  if (word.size() < kShortest || word.size() > kLongest) return "";
  const std::string typed = replace_all(replace_all(lower(word), "_", "-"), " ", "-");
  std::string nearest;
  size_t least = typed.size() / 4 + 1;
  for (const CatalogEntry& entry : catalog()) {
    const size_t distance = contains(entry.id, typed) ? 1 : edit_distance(typed, entry.id);
    if (distance >= least) continue;
    least = distance;
    nearest = entry.id;
  }
  return nearest;
}

}  // namespace gpunode
