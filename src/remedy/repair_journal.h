#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// The record of the changes that gpunode has made to a node, across boots. docs/fix.md has the format.
namespace gpunode {

constexpr const char* kRepairJournalPath = "/var/lib/gpunode/repairs.json";
constexpr size_t kMostJournalEntries = 256;

// An entry stays `started` if gpunode was killed, or the node went down, during the step.
enum class JournalResult : uint8_t { started, made, failed, unknown };
constexpr auto names_of(JournalResult /*tag*/) {
  return std::to_array<std::string_view>({"started", "made", "failed", "unknown"});
}

struct RepairRecord {
  int64_t time = 0;  // when the step started, in Unix seconds
  std::string boot;
  std::string action;  // an ActionKind's name, as text so that the actions of a later version survive
  std::string target;
  Strings findings;
  JournalResult result = JournalResult::started;
  std::string error;
  GPUNODE_FIELDS(time, boot, action, target, findings, result, error)
};
using RepairRecords = std::vector<RepairRecord>;  // the oldest first

// A missing journal is empty. One that is damaged, or has another schema, is an error.
[[nodiscard]] Result<RepairRecords> read_repair_journal(const Host& host);
// Replaces the journal atomically, and flushes it. The caller holds the node's lock.
[[nodiscard]] Result<void> write_repair_journal(const Host& host, const RepairRecords& records);
// Drops the oldest records until one more fits. Those that `is_needed` are the last to go.
void make_room_for_record(RepairRecords& records, const std::function<bool(const RepairRecord&)>& is_needed);

}  // namespace gpunode
