#include "metrics/xid_log.h"

#include <algorithm>

#include "host/kernel_log.h"

namespace gpunode {
namespace {

constexpr size_t kMostXids = 20'000;

void add_events(const KernelRecord& record, int64_t uptime, XidLog& log) {
  KernelLogParser parser;  // a new one for each record, because a parser merges repeated events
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
  const Result<void> read = for_each_kernel_record(host, [&](const KernelRecord& record) {
    if (record.sequence < first_record) return;
    log.next_record = record.sequence + 1;
    log.latest_second = record.seconds.value_or(log.latest_second);
    if (contains(record.text, "NVRM:")) add_events(record, uptime, log);
  });
  if (!read) return fail(read.error());
  return log;
}

}  // namespace gpunode
