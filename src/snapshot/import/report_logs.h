#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "host/saved_log.h"
#include "snapshot/snapshot.h"

namespace gpunode {

// The kernel's messages in a bug report: all of dmesg, and NVIDIA's lines from the syslog files and from the
// journal's last three boots.
class ReportLogs {
 public:
  void add_dmesg_line(std::string_view line);
  void add_saved_line(std::string_view line);
  // Needs `system.now`.
  void finish(int64_t utc_offset, Snapshot& snapshot) const;

 private:
  KernelLogParser ring_;
  std::optional<int64_t> first_second_, last_second_;
  bool has_ring_ = false;
  SyslogParser journal_{"journal"};
  // A copy of journal_ after the running boot's part, which comes first.
  std::optional<SyslogParser> running_journal_;
  std::vector<SyslogParser> files_;
  enum class Part : uint8_t { none, file, running_boot, earlier_boot } part_ = Part::none;
};

}  // namespace gpunode
