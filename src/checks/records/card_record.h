#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/text.h"

// What a vendor asks for when a card is accepted or returned.
namespace gpunode {

// By the name in kErrorCounters. One that the GPU does not report is missing.
using ErrorCounts = std::map<std::string, uint64_t>;

// A counter that rises faster than this during a burn-in fails it.
struct ErrorCounter {
  std::string_view name, label;
  std::optional<double> most_per_minute;
};
// The rates for PCIe 5.0 x16 and for CRC errors are DCGM's.
constexpr auto kErrorCounters = std::to_array<ErrorCounter>({
    {"corrected", "corrected ECC errors", std::nullopt},
    {"uncorrected", "uncorrected ECC errors", 0},
    {"lifetime_corrected", "lifetime corrected ECC errors", std::nullopt},
    {"lifetime_uncorrected", "lifetime uncorrected ECC errors", 0},
    {"remapped_rows", "remapped rows", 0},
    {"retired_pages", "retired pages", 0},
    {"remap_pending", "pending row remaps", 0},
    {"remap_failed", "failed row remaps", 0},
    {"pcie_replays", "PCIe replays", 31},
    {"nvlink_replays", "NVLink replays", 0},
    {"nvlink_recoveries", "NVLink recoveries", 0},
    {"nvlink_crc_errors", "NVLink CRC errors", 6000},
});

struct BoardIdentity {
  std::string serial, part_number, vbios, inforom, gsp_firmware;
  GPUNODE_FIELDS(serial, part_number, vbios, inforom, gsp_firmware)
};

struct LoggedFault {
  std::string address;  // of a GPU or an NVSwitch
  int xid = 0;          // 0 for a GPU that fell off the bus
  bool is_of_switch = false;
  std::string text;
  GPUNODE_FIELDS(address, xid, is_of_switch, text)
};

struct PastEvent {
  int64_t time = 0;
  std::string id, text;
};

// Of a whole GPU, also where its MIG instances are tested.
struct CardRecord {
  unsigned index = 0;
  std::string uuid, address, model;
  BoardIdentity board;
  std::optional<ErrorCounts> before, after;  // nothing if they were not read
  std::string lost;                          // the error with which it answered after the tests
  std::vector<LoggedFault> logged;           // during the run
  std::vector<PastEvent> history;
  std::string history_gap;  // what the history lacks
};

inline std::optional<uint64_t> count_in(const std::optional<ErrorCounts>& counts, std::string_view name) {
  if (!counts) return std::nullopt;
  const auto found = counts->find(std::string(name));
  return found != counts->end() ? std::optional(found->second) : std::nullopt;
}

// How much a counter rose during the run. One that was reset meanwhile counts from 0.
inline uint64_t rise_of(const CardRecord& record, std::string_view name) {
  const std::optional<uint64_t> before = count_in(record.before, name);
  const std::optional<uint64_t> after = count_in(record.after, name);
  if (!before || !after) return 0;
  return *after >= *before ? *after - *before : *after;
}

}  // namespace gpunode
