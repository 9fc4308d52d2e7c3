#include "base/format.h"
#include "base/worker.h"
#include "history/jobs.h"
#include "history/kernel_events.h"
#include "host/pci_address.h"
#include "remedy/repair_journal.h"
#include "snapshot/incidents.h"

namespace gpunode {
namespace {

HistoryPart read_recorded_events(const Host& host) {
  Result<HistoryRecord> record = read_history_record(host);
  if (!record) return {.unchecked = {{"record", record.error().message}}};
  HistoryPart part{.events = std::move(record->events)};
  for (HistoryEvent& event : part.events) event.sources = {"record"};
  if (!part.events.empty())
    part.source = {.name = "record",
                   .from = record->started > 0 ? record->started : part.events.front().time};
  const auto note_loss = [&](int64_t count, std::string_view noun, std::string_view how) {
    if (count > 0)
      part.unchecked.push_back({"record", fmt::format("{}: it has lost {} to {}", kHistoryRecordPath,
                                                      count_of(static_cast<size_t>(count), noun), how)});
  };
  note_loss(record->damaged, "line", "damage");
  note_loss(record->dropped, "old event",
            fmt::format("its limit of {}, each of the sort that was most frequent", kMostRecordedEvents));
  return part;
}

HistoryEvent event_of_step(const RepairRecord& step) {
  HistoryEvent event{.time = step.time,
                     .id = "repair-" + step.action,
                     .kind = HistoryKind::repair,
                     .text = step.action,
                     .boot = history_boot_id(step.boot),
                     .sources = {"repairs"}};
  if (pci_address_in(step.target).empty() && !step.target.empty()) event.text += " " + step.target;
  if (!step.findings.empty()) event.text += ", for " + join(step.findings);
  event.text += fmt::format(": {}{}{}", name_of(step.result), step.error.empty() ? "" : ": ", step.error);
  if (step.result == JournalResult::failed) event.id += "-failed";
  if (step.action == "test" && (step.result == JournalResult::made || step.result == JournalResult::failed)) {
    event.id = step.result == JournalResult::made ? kTestPassed : kTestFailed;
    event.kind = HistoryKind::test;
    event.text = step.error.empty() ? "after the repair for " + join(step.findings) : step.error;
  }
  return event;
}

HistoryPart read_repair_events(const Host& host) {
  HistoryPart part;
  const Result<RepairRecords> steps = read_repair_journal(host);
  if (!steps) part.unchecked.push_back({"repairs", steps.error().message});
  for (const RepairRecord& step : steps.value_or(RepairRecords())) {
    if (!part.source) part.source = {.name = "repairs", .from = step.time};
    const HistoryEvent event = event_of_step(step);
    if (pci_address_in(step.target).empty()) {
      part.events.push_back(event);
      continue;
    }
    for (const std::string_view gpu : words(step.target, ", "))
      part.events.emplace_back(event).gpu = pci_address_in(gpu);
  }
  const Result<Incidents> incidents = read_incidents(host);
  if (!incidents && !incidents.error().is_absence())
    part.unchecked.push_back({"repairs", incidents.error().message});
  for (const Incident& incident : incidents.value_or(Incidents())) {
    if (!incident.uuid.empty() && !incident.gpu.empty())
      part.events.push_back({.time = incident.opened,
                             .id = std::string(kCardSeen),
                             .kind = HistoryKind::card,
                             .gpu = incident.gpu,
                             .uuid = incident.uuid,
                             .sources = {"repairs"}});
    if (incident.is_open()) continue;
    part.events.push_back(
        {.time = incident.changed,
         .id = "repair-finished",
         .kind = HistoryKind::repair,
         .gpu = incident.gpu,
         .text = "back in service" + (incident.cause.empty() ? "" : " after " + incident.cause),
         .sources = {"repairs"}});
  }
  return part;
}

}  // namespace

// Of an event that two sources hold, the first one's time is kept.
void serve_history_job(const Host& host, const HistoryRequest& request) {
  const System system = read_system(host);
  send_reply(read_ring_buffer_events(host, system));
  send_reply(read_recorded_events(host));
  send_reply(read_repair_events(host));
  send_reply(read_journal_events(host, system, request));
  send_reply(read_syslog_events(host, system, request.oldest));
}

}  // namespace gpunode
