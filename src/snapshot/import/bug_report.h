#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "snapshot/import/lspci.h"
#include "snapshot/import/nvidia_smi.h"
#include "snapshot/import/report_logs.h"
#include "snapshot/snapshot.h"

namespace gpunode {

bool is_bug_report_banner(std::string_view line);

// Reads nvidia-bug-report.log, whose parts are files and the output of commands, each after a line of
// underscores. Something missing from a part counts as absent only if the part is complete, which the next
// such line shows.
class BugReportReader {
 public:
  void add_line(std::string_view line);
  // Replaces the sections that the report holds.
  void finish(Snapshot& snapshot);

 private:
  enum class Part : uint8_t { heading, other, preamble, file, lspci, saved_logs, dmesg, smi, fabric_log };
  Part begin_part(std::string_view heading);
  void end_part();
  void add_listing(std::string_view line);
  void add_dmesg_line(std::string_view line);
  [[nodiscard]] const std::string* file(std::string_view name) const;
  void finish_system(Snapshot& snapshot);
  void finish_driver(Snapshot& snapshot) const;
  void finish_module_file(KernelModule& module) const;
  void finish_fabric(Snapshot& snapshot);

  Part part_ = Part::preamble;
  std::string name_, text_;
  std::map<std::string, std::string, std::less<>>
      files_;  // the short files that are needed, and commands' output
  Strings dkms_logs_;
  System system_;
  int64_t utc_offset_ = 0;
  Fabric fabric_;
  LspciReader lspci_;
  ReportLogs logs_;
  SmiReader smi_;
  bool knows_bus_ = false, in_wanted_command_ = false, has_smi_ = false, has_end_ = false;
};

}  // namespace gpunode
