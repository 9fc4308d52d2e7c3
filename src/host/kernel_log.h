#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/fields.h"
#include "host/host.h"
#include "host/kmsg.h"
#include "knowledge/kernel_messages.h"

namespace gpunode {

// The latest message of one kind about one GPU.
struct KernelEvent {
  EventKind kind = EventKind::xid;
  std::string gpu;     // PCI address, if the message names one
  int code = 0;        // of an Xid
  bool fatal = false;  // the message says "Fatal"; only NVLink Xids and SXids do
  std::string text;
  int64_t line = 0;                   // orders the events
  std::optional<int64_t> since_boot;  // seconds
  int64_t count = 1;
  std::string source;           // "journal" or a file; "" for the ring buffer
  std::optional<int64_t> time;  // Unix time, where the source has it
  int64_t load = 0;             // changes with each boot and each load of the driver in its source
  bool unverified = false;      // only a syslog file has it, and any user can have a line written there
  bool remembered = false;      // the logs no longer have it, or only NVML reported it
  std::string stamp;            // the timestamp as the source wrote it; not stored
  GPUNODE_FIELDS(kind, gpu, code, fatal, text, line, since_boot, count, source, time, load, unverified,
                 remembered)

  // The message alone proves a fault, whatever the driver reports now.
  [[nodiscard]] bool is_fault() const {
    return kind == EventKind::xid || kind == EventKind::switch_xid || kind == EventKind::fell_off_bus;
  }
  // The GPU, its link, its firmware or a switch has failed, and no program is to blame.
  [[nodiscard]] bool is_hardware_fault() const;
  [[nodiscard]] bool is_like(const KernelEvent& other) const {
    return code == other.code && fatal == other.fatal && gpu == other.gpu && kind == other.kind;
  }
};
using KernelLog = std::vector<KernelEvent>;

// What one source holds: the ring buffer, the journal or a syslog file.
struct KernelMessages {
  KernelLog events;  // of the running boot, the oldest first
  // The source reaches back to the boot, or to a load of the driver, which makes older events irrelevant.
  bool has_start = false;
  KernelLog faults;  // of every boot; a repeated fault is listed once for each load of the driver
  bool has_earlier_boots = false;
};

// False for the kernel's other messages. Those can quote a user's text, such as the name of a file.
bool is_drivers_message(std::string_view text);

// For a reader that needs each message, and not only the latest of its kind.
struct KernelLogListener {
  std::function<void(std::string_view id)> on_boot;  // only the journal knows the id
  std::function<void(const KernelRecord&, std::string_view stamp, std::optional<int64_t> time)> on_record;
  std::function<void(const KernelEvent&)> on_event;  // follows the call for its record
};

// Turns /dev/kmsg records, and the lines of dmesg, syslog and the journal, into events.
class KernelLogParser {
 public:
  // With a listener, it keeps no events.
  explicit KernelLogParser(std::string source = "", const KernelLogListener* listener = nullptr)
      : source_(std::move(source)), listener_(listener) {}

  void add_record(const KernelRecord& record, std::string_view stamp = "", std::optional<int64_t> time = {});
  // `line` may start with the prefix of /dev/kmsg or of dmesg.
  void add_record(std::string_view line, std::string_view stamp = "", std::optional<int64_t> time = {});
  // Drops the events so far. Their faults remain, as those of an earlier boot.
  void start_boot(std::string_view id = "");
  // Oldest first.
  [[nodiscard]] KernelLog events() const;
  [[nodiscard]] KernelMessages messages() const { return {events(), has_start_, faults_}; }

 private:
  [[nodiscard]] std::optional<KernelEvent> parse_line(std::string_view line);
  [[nodiscard]] std::optional<KernelEvent> parse_xid(std::string_view line);
  void keep(const KernelEvent& event);

  std::string source_;
  const KernelLogListener* listener_;
  KernelLog events_, faults_;
  int64_t line_ = 0, load_ = 0;
  bool has_start_ = false;
  // A message of several lines names its GPU only in the first line.
  std::string last_gpu_;
  int64_t last_gpu_line_ = 0;
  // The device in the last Xid, and its PCI address. A flood repeats it, and parsing it is slow.
  std::string xid_device_, xid_address_;
};

// These two read the ring buffer.
[[nodiscard]] Result<KernelMessages> read_kernel_messages(const Host& host);
[[nodiscard]] Result<KernelLog> read_kernel_log(const Host& host);

}  // namespace gpunode
