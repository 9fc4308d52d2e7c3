#include <algorithm>

#include "base/format.h"
#include "diagnose/report_json.h"
#include "history/history.h"
#include "host/log_time.h"

namespace gpunode {
namespace {

Tree time_to_json(std::optional<int64_t> time) { return time ? Tree(format_rfc3339(*time)) : Tree(); }
std::optional<int64_t> time_in(const Tree& value) { return parse_log_time(value.text(), 0, 0); }

// A node's answer is untrusted, and a fleet holds thousands of them.
std::string short_text(const Tree& value) { return shorten(value.text(), 300); }
int64_t count_in(const Tree& value, int64_t least) {
  return std::clamp<int64_t>(value.integer().value_or(0), least, INT32_MAX);
}

Tree event_to_json(const HistoryEvent& event) {
  return Tree::object({{"time", time_to_json(event.time)},
                       {"id", event.id},
                       {"kind", name_of(event.kind)},
                       {"gpu", Tree::text_or_null(event.gpu)},
                       {"serial", Tree::text_or_null(event.serial)},
                       {"uuid", Tree::text_or_null(event.uuid)},
                       {"card_assumed", event.card_assumed},
                       {"owner", Tree::text_or_null(event.owner)},
                       {"xid", event.xid},
                       {"text", event.text},
                       {"count", event.count},
                       {"last_time", time_to_json(event.end())},
                       {"sources", event.sources}});
}

Result<HistoryEvent> event_from_json(const Tree& entry) {
  const std::optional<int64_t> time = time_in(entry["time"]);
  if (!time || entry["id"].text().empty()) return fail("expected a time and an id");
  HistoryEvent event{.time = *time,
                     .id = short_text(entry["id"]),
                     .kind = from_name<HistoryKind>(entry["kind"].text()).value_or(HistoryKind::notice),
                     .gpu = short_text(entry["gpu"]),
                     .serial = short_text(entry["serial"]),
                     .uuid = short_text(entry["uuid"]),
                     .owner = short_text(entry["owner"]),
                     .text = short_text(entry["text"]),
                     .count = count_in(entry["count"], 1),
                     .seconds = std::max<int64_t>(time_in(entry["last_time"]).value_or(*time) - *time, 0)};
  if (entry["xid"].integer()) event.xid = static_cast<int>(count_in(entry["xid"], 0));
  return event;
}

}  // namespace

Tree card_to_json(const CardHistory& card) {
  return Tree::object({{"gpu", card.gpu},
                       {"serial", Tree::text_or_null(card.serial)},
                       {"uuid", Tree::text_or_null(card.uuid)},
                       {"present", card.is_present},
                       {"failures", card.failures},
                       {"resets", card.resets},
                       {"last_failure", time_to_json(card.last_failure)},
                       {"causes", card.causes}});
}

Tree history_to_json(const History& history) {
  Tree out = Tree::object({{"schema", kHistorySchema},
                           {"node", Tree::text_or_null(history.node)},
                           {"since", time_to_json(history.since)}});
  Tree& events = out.append("events", Tree::List());
  for (const HistoryEvent& event : history.events) events.push(event_to_json(event));
  Tree& cards = out.append("gpus", Tree::List());
  for (const CardHistory& card : history.cards) cards.push(card_to_json(card));
  Tree& sources = out.append("sources", Tree::List());
  for (const HistorySource& source : history.sources)
    sources.push(Tree::object({{"name", source.name}, {"from", time_to_json(source.from)}}));
  out.append("conclusive", history.is_conclusive);
  out.append("unchecked", gaps_to_json(history.unchecked));
  return out;
}

Result<History> history_from_json(const Tree& document) {
  if (!document["events"].is_list()) return fail("at /events: expected a list");
  History history{.node = document["node"].text(),
                  .is_conclusive = document["conclusive"].boolean() != false};
  for (const Tree& entry : document["events"].items()) {
    Result<HistoryEvent> event = event_from_json(entry);
    if (!event) return fail(fmt::format("at /events/{}: {}", history.events.size(), event.error().message));
    history.events.push_back(std::move(*event));
  }
  for (const Tree& card : document["gpus"].items()) {
    history.cards.push_back({.gpu = short_text(card["gpu"]),
                             .serial = short_text(card["serial"]),
                             .uuid = short_text(card["uuid"]),
                             .is_present = card["present"].boolean() == true,
                             .failures = count_in(card["failures"], 0),
                             .resets = count_in(card["resets"], 0),
                             .last_failure = time_in(card["last_failure"]),
                             .causes = card["causes"].texts()});
  }
  for (const Tree& gap : document["unchecked"].items())
    history.unchecked.push_back({gap["area"].text(), gap["reason"].text()});
  return history;
}

}  // namespace gpunode
