#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// What gpunode has seen happen on a node, across boots. docs/history.md has the format.
namespace gpunode {

constexpr const char* kHistoryRecordPath = "/var/lib/gpunode/history.jsonl";
constexpr size_t kMostRecordedEvents = 1000;

enum class HistoryKind : uint8_t { fault, notice, application, node, host, boot, driver, card, test, repair };
constexpr auto names_of(HistoryKind /*tag*/) {
  return std::to_array<std::string_view>(
      {"fault", "notice", "application", "node", "host", "boot", "driver", "card", "test", "repair"});
}

constexpr std::string_view kCardSeen = "card-seen", kCardReplaced = "card-replaced";
constexpr std::string_view kTestPassed = "test-passed", kTestFailed = "test-failed";

// One thing that happened, or a run of the same message.
struct HistoryEvent {
  int64_t time = 0;  // Unix seconds
  std::string id;    // a finding's, where one fits
  HistoryKind kind = HistoryKind::notice;
  std::string gpu;            // its PCI address; "" for an event of the node
  std::string serial, uuid;   // of the card that was at that address
  bool card_assumed = false;  // nothing shows which card was there, so this is the nearest in time
  std::string owner;          // the pods or jobs that were hit
  std::string text;
  std::optional<int> xid;
  std::string device;  // the PCI address that the kernel named, which may be a bridge's or a switch's
  int64_t count = 1, seconds = 0;  // of a run: how many, and how long from the first to the last
  std::string boot;                // the kernel's id without dashes; "" if it is not known
  std::optional<int64_t> since_boot;
  Strings sources;
  GPUNODE_FIELDS(time, id, kind, gpu, serial, uuid, card_assumed, owner, text, xid, device, count, seconds,
                 boot, since_boot, sources)

  [[nodiscard]] int64_t end() const { return time + seconds; }
  [[nodiscard]] bool is_like(const HistoryEvent& other) const {
    return xid == other.xid && kind == other.kind && device == other.device && gpu == other.gpu &&
           id == other.id;
  }
};
using HistoryEvents = std::vector<HistoryEvent>;

// Makes room at the cost of the oldest events of the most frequent sort, so that a storm pushes out only
// itself. Returns how many it dropped.
size_t thin_out(HistoryEvents& events, size_t most);

struct HistoryRecord {
  std::string schema = "gpunode.events/1";
  int64_t started = 0;  // Unix seconds
  // When it was last written. The clock can be set, and these cannot.
  std::string boot;
  int64_t uptime = 0;
  int64_t dropped = 0, damaged = 0;  // events lost to the limit, and lines that could not be read
  GPUNODE_FIELDS(schema, started, boot, uptime, dropped, damaged)

  HistoryEvents events;  // in the order in which they were added, each on a line after the fields above
};

// A missing record is empty, and damage costs only the lines that it touches. A record of another schema is
// an error, so it is never overwritten.
[[nodiscard]] Result<HistoryRecord> read_history_record(const Host& host);
// Holds a lock from the read to the write. `change` returns whether to write.
[[nodiscard]] Result<void> change_history_record(const Host& host,
                                                 const std::function<bool(HistoryRecord&)>& change);

}  // namespace gpunode
