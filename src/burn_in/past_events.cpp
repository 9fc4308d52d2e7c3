#include "burn_in/past_events.h"

#include "base/format.h"
#include "base/interruption.h"
#include "history/history.h"

namespace gpunode {
namespace {

constexpr size_t kMostPastEvents = 50;
constexpr Seconds kTimeForHistory{30};
constexpr Seconds kTimeForHistoryInHaste{4};

// A card may have sat elsewhere, and another in its slot.
bool is_about_card(const HistoryEvent& event, const CardRecord& record) {
  if (event.id == kCardSeen || event.gpu.empty()) return false;
  return event.uuid.empty() ? event.gpu == record.address : event.uuid == record.uuid;
}

PastEvent as_past_event(const HistoryEvent& event) {
  std::string text = event.text;
  if (event.count > 1) text += fmt::format(" ({} times in {})", event.count, format_duration(event.seconds));
  if (event.card_assumed) text += " (in this slot; perhaps another card)";
  return {.time = event.time, .id = event.id, .text = text};
}

}  // namespace

void add_past_events(const CheckRequest& request, CheckReport& report) {
  if (report.records_read != Records::before_and_after) return;
  const History history =
      read_history(request.root, {.driver_root = request.driver_root,
                                  .timeout = is_interrupted(request.interruption) ? kTimeForHistoryInHaste
                                                                                  : kTimeForHistory})
          .value_or(History{.unchecked = {{"history", "the history could not be read"}}});
  for (CardRecord& record : report.records) {
    HistoryEvents own;
    for (const HistoryEvent& event : history.events) {
      if (is_about_card(event, record)) own.push_back(event);
    }
    Strings gaps;
    if (const size_t dropped = thin_out(own, kMostPastEvents); dropped > 0)
      gaps.push_back(fmt::format("{} of the most frequent sorts, which `gpunode history` lists",
                                 count_of(dropped, "event")));
    for (const Gap& gap : history.unchecked) gaps.push_back(gap.reason);
    for (const HistoryEvent& event : own) record.history.push_back(as_past_event(event));
    record.history_gap = join(gaps, "; ");
  }
}

}  // namespace gpunode
