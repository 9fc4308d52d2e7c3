#pragma once

#include <vector>

#include "history/history.h"

// Pure functions that make one list of events out of several sources.
namespace gpunode {

// Adds another source's events. One that both hold is listed once. Returns whether `known` gained an event or
// a repeat.
bool join_events(const HistoryEvents& more, HistoryEvents& known);

// Sorts the events, and gives each the card that was at its address then. Of the sightings of cards, only
// those that show a replacement remain.
void settle_timeline(HistoryEvents& events);

// `present` are the sightings of the cards that the node has now, which come first.
std::vector<CardHistory> summarize_cards(const HistoryEvents& events, const HistoryEvents& present);

}  // namespace gpunode
