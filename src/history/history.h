#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/fact.h"
#include "base/tree.h"
#include "host/history_record.h"

// What has happened to a node and its GPUs. docs/history.md describes it.
namespace gpunode {

constexpr std::string_view kHistorySchema = "gpunode.history/1";
constexpr std::string_view kResetMade = "repair-reset";

struct HistoryQuestion {
  std::optional<int64_t> since;      // Unix seconds
  std::optional<int64_t> look_back;  // or so many seconds before the node's present
  // Indexes, UUIDs, serial numbers or PCI addresses. Empty: all. The node's own events are always included.
  Strings gpus;
  std::string driver_root;
  Seconds timeout{60};
};

// One physical card, wherever it sat.
struct CardHistory {
  std::string gpu;  // its last address
  std::string serial, uuid;
  bool is_present = false;
  // Faults and failed tests count as one until a boot, a driver load, a reset or a passed test.
  int64_t failures = 0, resets = 0;
  std::optional<int64_t> last_failure;
  Strings causes;
};

struct HistorySource {
  std::string name;
  std::optional<int64_t> from;  // the oldest entry that was read
  GPUNODE_FIELDS(name, from)
};

struct History {
  std::string node;
  std::optional<int64_t> since;
  HistoryEvents events;  // the oldest first
  std::vector<CardHistory> cards;
  std::vector<HistorySource> sources;
  Gaps unchecked;
  bool is_conclusive = false;  // some log of the kernel's could be read, and the reading ended in time
};

// Reads in workers, and returns by the timeout. An error is the caller's: a GPU that the node never had.
[[nodiscard]] Result<History> read_history(const std::string& root, const HistoryQuestion& question);

// `gpus` are PCI addresses, and `text` says what was tested, or why it failed. See add_to_history().
void record_test(const std::string& root, const Strings& gpus, bool passed, const std::string& text);
HistoryEvent test_event(const std::string& gpu, bool passed, std::string_view text);

// Takes "12h", "30m", "7d", "2026-03-04", "2026-03-04 22:00" or an RFC 3339 time. Without a zone it is UTC.
[[nodiscard]] Result<void> parse_since(std::string_view text, HistoryQuestion& question);

Tree card_to_json(const CardHistory& card);
Tree history_to_json(const History& history);
[[nodiscard]] Result<History> history_from_json(const Tree& document);

}  // namespace gpunode
