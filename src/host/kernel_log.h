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

namespace gpunode {

// Snapshots store the names.
enum class EventKind : uint8_t {
  xid,
  switch_xid,
  driver_loaded,
  uvm_loaded,
  fell_off_bus,
  init_failed,
  gsp_failed,
  open_module_required,
  no_gsp,
  unsupported_gpu,
  bar_invalid,
  power_cables,
  api_mismatch,
  module_rejected,
  wrong_kernel,
  resumed,
  selinux_denied
};
constexpr auto names_of(EventKind /*tag*/) {
  return std::to_array<std::string_view>({"xid", "sxid", "driver-loaded", "uvm-loaded", "fell-off-bus",
                                          "init-failed", "gsp-failed", "open-module-required", "no-gsp",
                                          "unsupported-gpu", "bar-invalid", "power-cables", "api-mismatch",
                                          "module-rejected", "wrong-kernel", "resumed", "selinux-denied"});
}

// The latest message of one kind about one GPU.
struct KernelEvent {
  EventKind kind = EventKind::xid;
  std::string gpu;     // PCI address, if the message names one
  int code = 0;        // of an Xid
  bool fatal = false;  // NVLink Xids and SXids say so themselves
  std::string text;
  int64_t line = 0;                   // orders the events
  std::optional<int64_t> since_boot;  // seconds
  int64_t count = 1;
  std::string source;           // "journal" or a file; "" for the ring buffer
  std::optional<int64_t> time;  // Unix time, where the source has it
  int64_t load = 0;             // changes with each boot and each load of the driver in its source
  bool unverified = false;      // only a syslog file has it, and any user can have a line written there
  bool remembered = false;      // the logs no longer have it, or only NVML reported it
  std::string stamp;            // its time as the source spells it; not stored
  GPUNODE_FIELDS(kind, gpu, code, fatal, text, line, since_boot, count, source, time, load, unverified,
                 remembered)

  // It reports a fault by itself, whatever the driver says now.
  [[nodiscard]] bool is_fault() const {
    return kind == EventKind::xid || kind == EventKind::switch_xid || kind == EventKind::fell_off_bus;
  }
  [[nodiscard]] bool is_like(const KernelEvent& other) const {
    return code == other.code && fatal == other.fatal && gpu == other.gpu && kind == other.kind;
  }
};
using KernelLog = std::vector<KernelEvent>;

// What one source holds.
struct KernelMessages {
  KernelLog events;  // of the running boot, the oldest first
  bool has_start =
      false;         // they reach back to the boot, or to a load of the driver, which ends all before it
  KernelLog faults;  // of every boot, once for each load of the driver
  bool has_earlier_boots = false;
};

constexpr std::string_view kFirstKernelMessage = "Linux version ";
// A message that matters has one of these, and few others do.
constexpr auto kKernelEventWords =
    std::to_array<std::string_view>({"NVRM", "nvidia", "Lockdown", "Loading of", "PM:", kFirstKernelMessage});

// The text and the seconds since boot of a /dev/kmsg record or a line of dmesg.
std::pair<std::string_view, std::optional<int64_t>> split_record(std::string_view record);

// Takes /dev/kmsg records, and the lines of dmesg, syslog and the journal.
class KernelLogParser {
 public:
  explicit KernelLogParser(std::string source = "") : source_(std::move(source)) {}

  void add_record(std::string_view record, std::string_view stamp = "", std::optional<int64_t> time = {});
  // What came so far becomes history.
  void start_boot();
  // Oldest first.
  [[nodiscard]] KernelLog events() const;
  [[nodiscard]] KernelMessages messages() const { return {events(), has_start_, faults_}; }

 private:
  [[nodiscard]] std::optional<KernelEvent> parse_line(std::string_view line);
  void keep(const KernelEvent& event);

  std::string source_;
  KernelLog events_, faults_;
  int64_t line_ = 0, load_ = 0;
  bool has_start_ = false;
  // A message of several lines names its GPU in the first.
  std::string last_gpu_;
  int64_t last_gpu_line_ = 0;
};

// At its oldest record. Reading it does not block.
[[nodiscard]] Result<UniqueFd> open_kernel_log(const Host& host);
using RecordTaker = std::function<void(std::string_view)>;
[[nodiscard]] Result<void> for_each_kernel_record(const Host& host, const RecordTaker& take);
[[nodiscard]] Result<KernelMessages> read_kernel_messages(const Host& host);
[[nodiscard]] Result<KernelLog> read_kernel_log(const Host& host);

}  // namespace gpunode
