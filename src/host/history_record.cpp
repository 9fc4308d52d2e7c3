#include "host/history_record.h"

#include <algorithm>
#include <map>

#include "base/codec.h"
#include "base/documents.h"
#include "base/format.h"
#include "host/locks.h"
#include "host/write.h"

namespace gpunode {
namespace {

constexpr size_t kLargestHistoryRecord = 4 * kMebibyte;

std::string sort_of(const HistoryEvent& event) {
  return fmt::format("{} {} {} {}", event.id, event.gpu, event.device, event.xid.value_or(0));
}

Result<void> write_history_record(const Host& host, const HistoryRecord& record) {
  std::string text = to_json(encode(record), JsonStyle::one_line) + "\n";
  for (const HistoryEvent& event : record.events)
    text += to_json(encode(event, Defaults::left_out), JsonStyle::one_line) + "\n";
  // It holds the kernel's messages and the tenants' names, which not every user may read.
  return replace_file(host, kHistoryRecordPath, text, WriteOptions{.mode = 0600, .flush = true});
}

}  // namespace

size_t thin_out(HistoryEvents& events, size_t most) {
  if (events.size() <= most) return 0;
  std::map<std::string, std::vector<size_t>> places;  // the newest first
  for (size_t at = events.size(); at-- > 0;) places[sort_of(events[at])].push_back(at);
  for (size_t left = events.size(); left > most; --left) {
    std::vector<size_t>& largest =
        std::ranges::max_element(places, {}, [](const auto& sort) {
          return std::pair(sort.second.size(), sort.second.empty() ? 0 : SIZE_MAX - sort.second.back());
        })->second;
    events[largest.back()].count = 0;
    largest.pop_back();
  }
  return std::erase_if(events, [](const HistoryEvent& one) { return one.count == 0; });
}

Result<HistoryRecord> read_history_record(const Host& host) {
  HistoryRecord record;
  const Result<std::string> text = host.read_text(kHistoryRecordPath, kLargestHistoryRecord);
  if (!text) return text.error().is_absence() ? Result<HistoryRecord>(record) : fail(text.error());
  for (const std::string_view line : lines(*text)) {
    if (trim(line).empty()) continue;
    const Tree entry = parse_json(line).value_or(Tree());
    if (const std::string& schema = entry["schema"].text(); schema == record.schema) {
      if (!decode(entry, record)) ++record.damaged;
    } else if (schema.starts_with("gpunode.events/")) {
      return fail(fmt::format("{}: its schema is {}, and this gpunode knows only {}", kHistoryRecordPath,
                              shorten(schema, 40), record.schema));
    } else if (HistoryEvent event; decode(entry, event) && !event.id.empty() && event.count > 0) {
      record.events.push_back(std::move(event));
    } else {
      ++record.damaged;
    }
  }
  return record;
}

Result<void> change_history_record(const Host& host, const std::function<bool(HistoryRecord&)>& change) {
  const Result<UniqueFd> lock = open_state_lock(host, "history.lock");
  if (!lock) return fail(lock.error());
  if (!lock_until(*lock, Clock::now() + std::chrono::seconds(5)))
    return fail("another gpunode is writing it", EBUSY);
  Result<HistoryRecord> record = read_history_record(host);
  if (!record) return fail(record.error());
  if (!change(*record)) return {};
  record->dropped += static_cast<int64_t>(thin_out(record->events, kMostRecordedEvents));
  return write_history_record(host, *record);
}

}  // namespace gpunode
