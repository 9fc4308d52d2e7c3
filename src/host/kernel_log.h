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

// The kinds of KernelEvent. Snapshots store these words.
namespace event {
constexpr std::string_view kXid = "xid";
constexpr std::string_view kSwitchXid = "sxid";
constexpr std::string_view kDriverLoaded = "driver-loaded";
constexpr std::string_view kUvmLoaded = "uvm-loaded";
constexpr std::string_view kFellOffBus = "fell-off-bus";
constexpr std::string_view kInitFailed = "init-failed";
constexpr std::string_view kGspFailed = "gsp-failed";
constexpr std::string_view kOpenModuleRequired = "open-module-required";
constexpr std::string_view kNoGsp = "no-gsp";
constexpr std::string_view kUnsupportedGpu = "unsupported-gpu";
constexpr std::string_view kBarInvalid = "bar-invalid";
constexpr std::string_view kPowerCables = "power-cables";
constexpr std::string_view kApiMismatch = "api-mismatch";
constexpr std::string_view kModuleRejected = "module-rejected";
constexpr std::string_view kWrongKernel = "wrong-kernel";
constexpr std::string_view kResumed = "resumed";
constexpr std::string_view kSelinuxDenied = "selinux-denied";
}  // namespace event

// The latest message of one kind about one GPU.
struct KernelEvent {
  std::string kind;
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
  std::string stamp;            // its time as the source spells it; not stored
  GPUNODE_FIELDS(kind, gpu, code, fatal, text, line, since_boot, count, source, time, load, unverified)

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
