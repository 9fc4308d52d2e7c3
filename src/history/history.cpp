#include "history/history.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/pattern.h"
#include "base/worker.h"
#include "history/jobs.h"
#include "history/timeline.h"
#include "host/log_time.h"
#include "host/pci_address.h"
#include "snapshot/collect.h"
#include "snapshot/gpu_record.h"

namespace gpunode {
namespace {

void read_sources(const std::string& root, Clock::time_point deadline, History& history) {
  const HistoryRequest request{
      .root = root, .oldest = history.since.value_or(0), .journal_timeout = (deadline - Clock::now()) / 2};
  HistoryPart part;
  const auto take = [&] {
    join_events(part.events, history.events);
    if (part.source) history.sources.push_back(*part.source);
    history.unchecked.insert(history.unchecked.end(), part.unchecked.begin(), part.unchecked.end());
    history.is_conclusive |= part.is_kernel_log;
    part = {};
  };
  const Ending ending = call_worker({.job = kHistoryJob, .root = root, .deadline = [&] { return deadline; }},
                                    request, part, take);
  if (ending.is_finished()) return;
  history.is_conclusive = false;
  history.unchecked.push_back({"history", "not every source was read: " + describe(ending)});
}

// An index stands for the card that has it now, and an address for every card that has been there.
Strings keys_of_name(const std::string& name, const std::vector<GpuRecord>& present,
                     const std::vector<CardHistory>& cards) {
  Strings keys;
  const std::string address = pci_address_in(name);
  for (const GpuRecord& gpu : present) {
    if (gpu.nvml != nullptr && name == std::to_string(gpu.nvml->index))
      keys.push_back(gpu.uuid.empty() ? gpu.address : gpu.uuid);
    if (gpu.address == address) keys.push_back(address);
  }
  for (const CardHistory& card : cards) {
    if (card.gpu == address) keys.push_back(address);
    if (card.serial == name || (name.starts_with("GPU-") && card.uuid.starts_with(name)))
      keys.push_back(card.uuid);
  }
  std::erase(keys, "");
  return keys;
}

Result<Strings> resolve_gpu_names(const Strings& names, const Snapshot& snapshot,
                                  const std::vector<CardHistory>& cards) {
  Strings keys;
  const std::vector<GpuRecord> present = own_gpu_records(snapshot);
  for (const std::string& name : names) {
    const Strings found = keys_of_name(name, present, cards);
    if (found.empty())
      return fail(fmt::format("--gpus: neither the node nor its history has a GPU '{}'", name));
    keys.insert(keys.end(), found.begin(), found.end());
  }
  return keys;
}

}  // namespace

Result<History> read_history(const std::string& root, const HistoryQuestion& question) {
  const Clock::time_point deadline = Clock::now() + to_duration(question.timeout);
  const Snapshot snapshot = collect({.root = root,
                                     .driver_root = question.driver_root,
                                     .scope = Scope::gpus,
                                     .timeout = question.timeout / 4});
  const System& system = *snapshot.system;
  History history{.node = system.hostname, .since = question.since};
  if (question.look_back) history.since = std::max<int64_t>(system.now - *question.look_back, 0);
  read_sources(root, deadline, history);

  HistoryEvents present = cards_seen_in(snapshot);
  for (HistoryEvent& card : present) card.time = system.boot_time;
  HistoryEvents& events = history.events;
  // A card that was plugged in during this boot has been recorded with a later time.
  for (const HistoryEvent& card : present) {
    const auto is_its_arrival = [&](const HistoryEvent& one) {
      return one.id == kCardReplaced && one.uuid == card.uuid && one.time > card.time;
    };
    if (std::ranges::none_of(events, is_its_arrival)) events.push_back(card);
  }
  settle_timeline(events);

  const Result<Strings> keys = resolve_gpu_names(question.gpus, snapshot, summarize_cards(events, present));
  if (!keys) return fail(keys.error());
  const auto is_unwanted = [&](const HistoryEvent& one) {
    return !one.gpu.empty() && !keys->empty() && !has(*keys, one.gpu) && !has(*keys, one.uuid);
  };
  std::erase_if(present, is_unwanted);
  std::erase_if(events,
                [&](const HistoryEvent& one) { return is_unwanted(one) || one.end() < history.since; });
  history.cards = summarize_cards(events, present);
  return history;
}

void record_test(const std::string& root, const Strings& gpus, bool passed, const std::string& text) {
  HistoryNote note;
  for (const std::string& gpu : gpus) note.events.push_back(test_event(gpu, passed, text));
  add_to_history(root, note);
}

HistoryEvent test_event(const std::string& gpu, bool passed, std::string_view text) {
  return {.id = std::string(passed ? kTestPassed : kTestFailed),
          .kind = HistoryKind::test,
          .gpu = gpu,
          .text = shorten(valid_utf8(text), 240)};
}

Result<void> parse_since(std::string_view text, HistoryQuestion& question) {
  static const Pattern age(R"(^(\d{1,6}) ?(s|m|min|h|d|w)$)");
  static const Pattern date(
      R"(^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.\d+)? ?(Z|UTC|[-+]\d\d:?\d\d)?)?$)");
  if (const auto found = age.find(text)) {
    constexpr std::array<int64_t, 5> kUnits = {1, 60, 3600, 86'400, 604'800};
    question.look_back =
        to_integer((*found)[1]).value_or(0) * kUnits.at(std::string_view("smhdw").find((*found)[2].front()));
    return {};
  }
  if (const auto found = date.find(text)) {
    const std::string local = fmt::format("{}T{}{}", (*found)[1], (*found)[2].empty() ? "00:00" : (*found)[2],
                                          (*found)[3].empty() ? ":00" : (*found)[3]);
    // The round trip refuses 30 February.
    if (format_rfc3339(parse_log_time(local, 0, 0).value_or(0)) == local + "Z")
      question.since = parse_log_time(local + std::string((*found)[4]), 0, 0);
    if (question.since) return {};
  }
  return fail(fmt::format(
      "'{}' is neither an age such as 12h or 7d, nor a time such as 2026-03-04 or 2026-03-04T22:00", text));
}

}  // namespace gpunode
