#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "host/kernel_log.h"
#include "host/system.h"

// The kernel's messages in the journal and in syslog files, which outlast the ring buffer and the boot.
namespace gpunode {

// How far back faults count as recent.
constexpr int64_t kHistoryDays = 14;

struct SavedLog {
  // All of this boot's events, which replace the ring buffer's. Set only if the ring buffer had lost some.
  std::optional<KernelLog> this_boot;
  // Recent faults of all boots, once for each load of the driver. Two sources can hold the same fault.
  KernelLog faults;
  Strings unread;  // what could not be read, and why
  GPUNODE_FIELDS(this_boot, faults, unread)
};

// Takes the lines of a syslog file or of `journalctl`, keeps the kernel's, and finds where each boot begins.
class SyslogParser {
 public:
  // If `hostname` is set, lines from other hosts are skipped.
  explicit SyslogParser(std::string source, std::string_view hostname = "",
                        const KernelLogListener* listener = nullptr);

  void add_line(std::string_view line);
  // The log's last boot counts as the running one only if it has a line at or after `running_since`.
  [[nodiscard]] KernelMessages finish(int64_t now, int64_t utc_offset, int64_t running_since) const;
  void start_boot() { parser_.start_boot(); }

 private:
  KernelLogParser parser_;
  std::string hostname_, latest_stamp_;
  int64_t since_boot_ = 0;
  bool in_drivers_message_ = false;
};

// Joins what the ring buffer and the saved logs hold, without counting an event twice.
class LogMerger {
 public:
  LogMerger(const Result<KernelMessages>& ring, int64_t now);

  // Add the more trusted source first.
  void add(const KernelMessages& saved);
  [[nodiscard]] bool covers_this_boot() const { return covered_; }
  // `errors` say why a saved log could not be read.
  [[nodiscard]] SavedLog finish(const Strings& errors) const;

 private:
  void add_faults(const KernelLog& faults);

  SavedLog log_;
  KernelLog events_;
  std::string ring_problem_;
  int64_t now_;
  bool covered_ = false;
};

// Shortest first: the later files also hold the lines of other programs.
inline constexpr std::array kSyslogPaths = {"/var/log/kern.log", "/var/log/kernel.log", "/var/log/messages",
                                            "/var/log/syslog"};
// One of those and its rotated parts, as far as they were written to since `oldest`. ENOENT if there is none.
// `errors` gains the parts that were not read.
[[nodiscard]] Result<KernelMessages> read_syslog(const Host& host, std::string_view log, const System& system,
                                                 int64_t oldest, Strings& errors,
                                                 const KernelLogListener* listener = nullptr);

// Takes at most a few seconds, unless a disk hangs.
SavedLog read_saved_log(const Host& host, const std::string& root, const System& system);

}  // namespace gpunode
