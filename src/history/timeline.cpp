#include "history/timeline.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>

#include "base/format.h"

namespace gpunode {
namespace {

bool overlap(int64_t one, int64_t one_length, int64_t other, int64_t other_length, int64_t slack) {
  return one <= other + other_length + slack && other <= one + one_length + slack;
}

// Seconds since the boot are the same in every source, whatever was done to the clock.
bool is_same_occurrence(const HistoryEvent& one, const HistoryEvent& other) {
  if (!one.is_like(other) || (one.kind == HistoryKind::card && one.uuid != other.uuid)) return false;
  if (one.kind == HistoryKind::test && one.text != other.text) return false;
  const bool boots_are_known = !one.boot.empty() && !other.boot.empty();
  if (boots_are_known && one.boot != other.boot) return false;
  // A logger stamps a boot's first messages when it starts, and the kernel's clock drifts.
  const int64_t drift = one.since_boot.value_or(other.since_boot.value_or(0)) / 1000;
  const int64_t slack = drift + (one.kind == HistoryKind::boot || one.kind == HistoryKind::driver ? 300 : 60);
  const bool is_near = overlap(one.time, one.seconds, other.time, other.seconds, slack);
  if (!one.since_boot || !other.since_boot) return is_near;
  return (boots_are_known || is_near) &&
         overlap(*one.since_boot, one.seconds, *other.since_boot, other.seconds, 1);
}

std::optional<size_t> find_nearest_same(const HistoryEvent& event, const HistoryEvents& among) {
  std::optional<size_t> nearest;
  // The owner tells apart two runs of one second.
  const auto distance = [&](size_t at) {
    return std::pair(std::abs(among[at].time - event.time), among[at].owner != event.owner);
  };
  for (size_t at = 0; at < among.size(); ++at) {
    if (is_same_occurrence(among[at], event) && (!nearest || distance(at) < distance(*nearest))) nearest = at;
  }
  return nearest;
}

// A ring buffer may have lost the start of a run, so the count is the least that the two prove.
bool absorb(const HistoryEvent& other, HistoryEvent& into) {
  const int64_t offset = into.since_boot && other.since_boot ? *other.since_boot - *into.since_boot : 0;
  const int64_t seconds = std::max(into.seconds, offset + other.seconds);
  const bool has_grown = other.count > into.count || seconds > into.seconds;
  into.count = std::max(into.count, other.count);
  into.seconds = seconds;
  if (into.owner.empty()) into.owner = other.owner;
  for (const std::string& source : other.sources) add_once(into.sources, source);
  return has_grown;
}

int rank_within_a_second(const HistoryEvent& event) {
  if (event.kind == HistoryKind::boot) return 0;
  return event.kind == HistoryKind::card ? 1 : 2;
}

// The driver follows some Xids with a sentence that says the same.
void drop_echoes_of_xids(HistoryEvents& events) {
  for (HistoryEvent& one : events) {
    const auto says_the_same = [&](const HistoryEvent& other) {
      return other.xid && other.gpu == one.gpu && other.id == one.id &&
             overlap(one.time, 0, other.time, other.seconds, 60);
    };
    if (!one.xid && one.kind == HistoryKind::fault && std::ranges::any_of(events, says_the_same))
      one.count = 0;
  }
  std::erase_if(events, [](const HistoryEvent& one) { return one.count == 0; });
}

struct CardSlot {
  std::vector<std::string> sightings;  // UUIDs, in order
  size_t passed = 0;
  bool is_seen_in_this_boot = false;

  void identify(HistoryEvent& event) const {
    event.uuid = sightings[std::max<size_t>(passed, 1) - 1];
    event.card_assumed = !is_seen_in_this_boot &&
                         (passed == 0 || (passed < sightings.size() && sightings[passed] != event.uuid));
  }
};

std::string name_of_card(const std::string& uuid, const std::string& serial) {
  return serial.empty() ? uuid : "serial " + serial;
}

void identify_cards(HistoryEvents& events) {
  std::map<std::string, CardSlot> slots;
  std::map<std::string, std::string> serials;
  for (const HistoryEvent& one : events) {
    if (one.kind == HistoryKind::card) slots[one.gpu].sightings.push_back(one.uuid);
    if (!one.serial.empty() && !one.uuid.empty()) serials[one.uuid] = one.serial;
  }
  for (HistoryEvent& one : events) {
    if (one.kind == HistoryKind::boot) {
      for (auto& [address, slot] : slots) slot.is_seen_in_this_boot = false;
    }
    if (one.kind == HistoryKind::host && slots.contains(one.device)) one.gpu = one.device;
    const auto found = slots.find(one.gpu);
    if (found == slots.end()) continue;
    CardSlot& slot = found->second;
    if (one.kind == HistoryKind::card) {
      const std::string& before = slot.sightings[std::max<size_t>(slot.passed++, 1) - 1];
      slot.is_seen_in_this_boot = true;
      one.id = before == one.uuid ? kCardSeen : kCardReplaced;
      one.text = fmt::format("{} has taken the place of {}", name_of_card(one.uuid, serials[one.uuid]),
                             name_of_card(before, serials[before]));
    }
    if (one.uuid.empty()) slot.identify(one);
    one.serial = serials[one.uuid];
  }
  std::erase_if(events, [](const HistoryEvent& one) { return one.id == kCardSeen; });
}

CardHistory& card_of(const HistoryEvent& event, std::vector<CardHistory>& cards) {
  const auto known = std::ranges::find_if(cards, [&](const CardHistory& card) {
    return card.uuid == event.uuid && (!event.uuid.empty() || card.gpu == event.gpu);
  });
  CardHistory& card = known != cards.end() ? *known : cards.emplace_back(CardHistory{.uuid = event.uuid});
  if (!card.is_present) card.gpu = event.gpu;
  if (card.serial.empty()) card.serial = event.serial;
  return card;
}

}  // namespace

bool join_events(const HistoryEvents& more, HistoryEvents& known) {
  // Two boots can be closer together than two sources' times for one of them, so each must choose the other.
  HistoryEvents added;
  bool has_grown = false;
  for (const HistoryEvent& one : more) {
    const std::optional<size_t> same = find_nearest_same(one, known);
    if (same && (one.kind != HistoryKind::boot ||
                 more[find_nearest_same(known[*same], more).value_or(0)].time == one.time)) {
      has_grown |= absorb(one, known[*same]);
    } else {
      added.push_back(one);
    }
  }
  known.insert(known.end(), added.begin(), added.end());
  return has_grown || !added.empty();
}

void settle_timeline(HistoryEvents& events) {
  std::ranges::stable_sort(
      events, {}, [](const HistoryEvent& one) { return std::pair(one.time, rank_within_a_second(one)); });
  drop_echoes_of_xids(events);
  identify_cards(events);
}

std::vector<CardHistory> summarize_cards(const HistoryEvents& events, const HistoryEvents& present) {
  std::vector<CardHistory> cards;
  for (const HistoryEvent& sighting : present) card_of(sighting, cards).is_present = true;
  std::set<std::string> failing;  // addresses
  for (const HistoryEvent& one : events) {
    if (one.kind == HistoryKind::boot || one.kind == HistoryKind::driver) failing.clear();
    if (one.gpu.empty()) continue;
    CardHistory& card = card_of(one, cards);
    if (one.id == kResetMade) ++card.resets;
    if (one.id == kResetMade || one.id == kTestPassed) failing.erase(one.gpu);
    if (one.kind != HistoryKind::fault && one.id != kTestFailed) continue;
    if (failing.insert(one.gpu).second) ++card.failures;
    card.last_failure = one.end();
    add_once(card.causes, one.id);
  }
  return cards;
}

}  // namespace gpunode
