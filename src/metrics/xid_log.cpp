#include "metrics/xid_log.h"

#include <algorithm>

#include "host/kernel_log.h"

namespace gpunode {
namespace {

constexpr size_t kMostXids = 20'000;

void add_events(std::string_view record, int64_t uptime, XidLog& log) {
  KernelLogParser parser;  // one for each record, since it merges like events
  parser.add_record(record);
  for (const KernelEvent& one : parser.events()) {
    if (one.kind == EventKind::driver_loaded) {
      log.driver_loaded = true;
      for (LoggedXid& xid : log.xids) xid.before_reload = true;
    } else if (one.kind == EventKind::xid && log.xids.size() < kMostXids) {
      log.xids.push_back({.gpu = one.gpu,
                          .code = one.code,
                          .age_seconds = std::max<int64_t>(0, uptime - one.since_boot.value_or(0))});
    }
  }
}

}  // namespace

Result<XidLog> read_xid_log(const Host& host, int64_t first_record) {
  const int64_t uptime = to_integer(cut(host.value("/proc/uptime"), ".").first).value_or(0);
  XidLog log{.next_record = first_record};
  int64_t sequence = -1;
  const Result<void> read = for_each_kernel_record(host, [&](std::string_view record) {
    if (record.empty() || record.starts_with(' ')) return;  // a property of the record before
    // "4,812,5140900,-;text". Records without a number are counted.
    sequence = std::max(sequence + 1, to_integer(cut(cut(record, ",").second, ",").first).value_or(0));
    if (sequence < first_record) return;
    log.next_record = sequence + 1;
    log.latest_second = split_record(record).second.value_or(log.latest_second);
    if (contains(record, "NVRM:")) add_events(record, uptime, log);
  });
  if (!read) return fail(read.error());
  return log;
}

}  // namespace gpunode
