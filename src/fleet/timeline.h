#pragma once

#include <cstddef>
#include <vector>

#include "fleet/answer.h"

// The histories of many nodes as one.
namespace gpunode {

// Events of one sort that came at about the same time.
struct FleetEvent {
  HistoryEvent first;
  int64_t last_time = 0, count = 0;
  std::vector<size_t> nodes;  // ascending
  Strings gpus, owners;       // the GPUs only while there is one node
};

// A card that has failed more than once, on whichever nodes it sat in.
struct FailingCard {
  CardHistory card;
  std::vector<size_t> nodes;
};

// The oldest first.
std::vector<FleetEvent> group_events(const std::vector<NodeAnswer>& nodes);
// The one with the most failures first.
std::vector<FailingCard> find_failing_cards(const std::vector<NodeAnswer>& nodes);

}  // namespace gpunode
