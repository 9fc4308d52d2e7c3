#include "fleet/timeline.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

namespace gpunode {
namespace {

// One cause, such as a power cut or a job of many nodes, shows on all of them within minutes.
constexpr int64_t kAtOnceSeconds = 300;
constexpr size_t kMostNamesOfAGroup = 16;

void add_to_group(const HistoryEvent& event, size_t node, FleetEvent& group) {
  group.last_time = std::max(group.last_time, event.end());
  group.count += event.count;
  group.nodes.push_back(node);
  if (!event.gpu.empty() && group.gpus.size() < kMostNamesOfAGroup) add_once(group.gpus, event.gpu);
  if (!event.owner.empty() && group.owners.size() < kMostNamesOfAGroup) add_once(group.owners, event.owner);
}

void add_card(const CardHistory& card, size_t node, FailingCard& sum) {
  if (sum.nodes.empty() || sum.nodes.back() != node) sum.nodes.push_back(node);
  CardHistory& total = sum.card;
  if (card.is_present || !total.is_present) total.gpu = card.gpu;
  total.is_present |= card.is_present;
  total.uuid = card.uuid;
  if (total.serial.empty()) total.serial = card.serial;
  total.failures += card.failures;
  total.resets += card.resets;
  total.last_failure = std::max(total.last_failure, card.last_failure);
  for (const std::string& cause : card.causes) add_once(total.causes, cause);
}

}  // namespace

std::vector<FleetEvent> group_events(const std::vector<NodeAnswer>& nodes) {
  std::vector<std::pair<const HistoryEvent*, size_t>> all;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const HistoryEvent& event : nodes[node].events) all.emplace_back(&event, node);
  }
  std::ranges::stable_sort(all, {}, [](const auto& one) { return one.first->time; });
  std::vector<FleetEvent> groups;
  std::map<std::pair<std::string_view, int>, size_t> latest;
  for (const auto& [event, node] : all) {
    size_t& place = latest.try_emplace({event->id, event->xid.value_or(0)}, groups.size()).first->second;
    if (place < groups.size() && event->time - groups[place].first.time > kAtOnceSeconds)
      place = groups.size();
    if (place == groups.size()) groups.push_back({.first = *event});
    add_to_group(*event, node, groups[place]);
  }
  for (FleetEvent& group : groups) {
    std::ranges::sort(group.nodes);
    group.nodes.erase(std::ranges::unique(group.nodes).begin(), group.nodes.end());
    if (group.nodes.size() > 1) group.gpus.clear();
  }
  return groups;
}

std::vector<FailingCard> find_failing_cards(const std::vector<NodeAnswer>& nodes) {
  std::map<std::string, FailingCard> cards;
  for (size_t node = 0; node < nodes.size(); ++node) {
    for (const CardHistory& card : nodes[node].cards)
      add_card(card, node, cards[card.uuid.empty() ? nodes[node].node + " " + card.gpu : card.uuid]);
  }
  std::vector<FailingCard> failing;
  for (auto& [name, card] : cards) {
    if (card.card.failures > 1) failing.push_back(std::move(card));
  }
  std::ranges::stable_sort(failing, {}, [](const FailingCard& one) { return -one.card.failures; });
  return failing;
}

}  // namespace gpunode
