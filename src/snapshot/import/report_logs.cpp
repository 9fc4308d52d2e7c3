#include "snapshot/import/report_logs.h"

namespace gpunode {

void ReportLogs::add_dmesg_line(std::string_view line) {
  if (line.empty()) return;
  has_ring_ = true;
  if (const std::optional<int64_t> second = split_record(line).second) {
    first_second_ = first_second_.value_or(*second);
    last_second_ = second;
  }
  ring_.add_record(line);
}

// A heading is "  /var/log/kern.log:" or "  journalctl -b -1:".
void ReportLogs::add_saved_line(std::string_view line) {
  constexpr size_t kMostFiles = 8;
  if (line.ends_with(':') && (line.starts_with("  /") || line.starts_with("  journalctl -b "))) {
    if (part_ == Part::running_boot) running_journal_ = journal_;
    if (line.starts_with("  journalctl")) {
      part_ = line.ends_with("-0:") && !running_journal_ ? Part::running_boot : Part::earlier_boot;
      journal_.start_boot();
    } else {
      // /var/log/dmesg has no dates, and may be of any boot.
      part_ = line.ends_with("/dmesg:") || files_.size() == kMostFiles ? Part::none : Part::file;
      if (part_ == Part::file) files_.emplace_back(shorten(trim(line, " :"), 60));
    }
  } else if (part_ != Part::none) {
    (part_ == Part::file ? files_.back() : journal_).add_line(line);
  }
}

void ReportLogs::finish(int64_t utc_offset, Snapshot& snapshot) const {
  const int64_t now = snapshot.system->now;
  Result<KernelMessages> ring = fail(snapshot.kernel_log.reason());
  if (has_ring_) {
    ring = ring_.messages();
    ring->has_start |= first_second_ == 0;
    snapshot.kernel_log = ring->events;
  }
  LogMerger merger(ring, now);
  KernelMessages journal;
  if (running_journal_ || part_ == Part::running_boot)
    journal = running_journal_.value_or(journal_).finish(now, utc_offset, 0);
  journal.faults = journal_.finish(now, utc_offset, 0).faults;
  merger.add(journal);
  // The machine has run at least since the time of dmesg's last line.
  const int64_t running_since = now > 0 ? now - last_second_.value_or(0) : INT64_MAX;
  for (const SyslogParser& file : files_) merger.add(file.finish(now, utc_offset, running_since));
  snapshot.saved_log = merger.finish({});
  snapshot.adopt_saved_events();
}

}  // namespace gpunode
