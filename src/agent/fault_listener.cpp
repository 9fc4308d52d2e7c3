#include "agent/fault_listener.h"

#include <algorithm>
#include <tuple>

#include "snapshot/fault_memory.h"

namespace gpunode {

// If the log cannot be opened or read, each scan reports it as not checked.
FaultListener::FaultListener(const Host& host) : host_(&host), log_(KmsgReader::open(host)) {
  std::ignore = from_kernel();  // skip the existing records, which the first scan reads
  unpaired_.clear();
}

KernelLog FaultListener::from_kernel() {
  if (!log_) return {};
  KernelLogParser parser;
  std::ignore = log_->read_new([&](const KernelRecord& record) {
    parser.add_record(record);
    if (record.seconds < latest_second_) return;
    latest_second_ = record.seconds.value_or(0);
    latest_read_ = Clock::now();
  });
  KernelLog events = parser.events();
  for (const KernelEvent& one : events) {
    if (one.kind == EventKind::xid) unpaired_[{one.gpu, one.code}] = one.since_boot.value_or(0);
  }
  return events;
}

void FaultListener::add_from_nvml(KernelEvent xid, KernelLog& events) {
  constexpr int64_t kLongestLagSeconds = 60;
  int64_t second =
      latest_second_ + std::chrono::floor<std::chrono::seconds>(Clock::now() - latest_read_).count();
  // NVML tells of a logged Xid later. That must not pass for a second one, after the driver has recovered.
  const auto logged = unpaired_.extract({xid.gpu, xid.code});
  if (logged && second - logged.mapped() < kLongestLagSeconds) second = logged.mapped();
  // A reset closes NVML, so this came after every cure. The clock alone may lag, as after a restart.
  for (const KernelEvent& cured : recall_faults(*host_).cured) {
    if (cured.is_like(xid)) second = std::max(second, cured.since_boot.value_or(0) + 1);
  }
  xid.since_boot = second;
  events.push_back(std::move(xid));
}

}  // namespace gpunode
