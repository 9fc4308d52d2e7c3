#include "agent/fault_listener.h"

#include <algorithm>
#include <tuple>

namespace gpunode {

// If the log cannot be opened or read, each scan reports it as not checked.
FaultListener::FaultListener(const Host& host) : log_(KmsgReader::open(host)) {
  std::ignore = from_kernel();  // skip the existing records, which the first scan reads
}

KernelLog FaultListener::from_kernel() {
  if (!log_) return {};
  KernelLogParser parser;
  std::ignore = log_->read_new([&](const KernelRecord& record) {
    parser.add_record(record);
    latest_second_ = std::max(latest_second_, record.seconds.value_or(0));
  });
  return parser.events();
}

}  // namespace gpunode
