#include "network_check/like_nodes.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/format.h"
#include "fleet/groups.h"

namespace gpunode {
namespace {

using LikeOffers = std::map<size_t, RankOffer*>;  // by rank
using ValueCounts = std::map<double, size_t>;

// The commonest value, and of equals the greatest. Many nodes with one lower value were built so, and keep
// it.
double expected_value(const ValueCounts& counts, double own, size_t nodes) {
  if (counts.at(own) >= many_of(nodes)) return own;
  const auto usual = std::ranges::max_element(
      counts, {}, [](const auto& count) { return std::pair(count.second, count.first); });
  return std::max(own, usual->first);
}

// Without a port in each place its rails may be shifted, and tests on them would fail for its partners too.
void set_aside_short_nodes(const LikeOffers& like) {
  const auto ports_of = [](const RankOffer* offer) { return static_cast<double>(offer->endpoints.size()); };
  ValueCounts counts;
  for (const auto& [rank, offer] : like) ++counts[ports_of(offer)];
  for (const auto& [rank, offer] : like) {
    if (const double usual = expected_value(counts, ports_of(offer), like.size()); usual > ports_of(offer))
      offer->set_aside = fmt::format("it has {} of the {} RDMA ports that like nodes have for their GPUs",
                                     ports_of(offer), usual);
  }
}

// A rail that no node has cabled, or only a few of many, is not missed.
void drop_uncabled_rails(const LikeOffers& like) {
  std::map<unsigned, size_t> used;
  std::map<unsigned, size_t> unused;
  for (const auto& [rank, offer] : like) {
    for (const EndpointOffer& end : offer->endpoints) ++(end.is_unused ? unused : used)[end.rail];
  }
  for (const auto& [rank, offer] : like) {
    std::erase_if(offer->endpoints, [&](const EndpointOffer& end) {
      return end.is_unused &&
             (used[end.rail] == 0 || unused[end.rail] >= std::max(many_of(like.size()), 2 * used[end.rail]));
    });
  }
}

void hold_to_usual_rates(const LikeOffers& like, std::set<size_t>& slower) {
  std::map<unsigned, ValueCounts> rates;
  for (const auto& [rank, offer] : like) {
    for (const EndpointOffer& end : offer->endpoints) {
      if (end.rate > 0) ++rates[end.rail][end.rate];
    }
  }
  for (const auto& [rank, offer] : like) {
    for (EndpointOffer& end : offer->endpoints) {
      if (end.rate <= 0) continue;
      if (end.rate < rates[end.rail].rbegin()->first) slower.insert(rank);
      end.rate = expected_value(rates[end.rail], end.rate, like.size());
    }
  }
}

}  // namespace

std::vector<size_t> compare_like_nodes(std::vector<RankOffer>& offers) {
  std::map<std::string_view, LikeOffers> kinds;
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    if (!offers[rank].kind.empty()) kinds[offers[rank].kind].emplace(rank, &offers[rank]);
  }
  std::set<size_t> slower;
  for (const auto& [kind, like] : kinds) {
    drop_uncabled_rails(like);
    set_aside_short_nodes(like);
    hold_to_usual_rates(like, slower);
  }
  return {slower.begin(), slower.end()};
}

}  // namespace gpunode
