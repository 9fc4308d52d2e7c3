#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "base/clock.h"
#include "host/kernel_log.h"

namespace gpunode {

// Follows the kernel's log, so that a fault is acted on before the next scan.
class FaultListener {
 public:
  explicit FaultListener(const Host& host);

  // The events that were logged since the last call. It does not block.
  KernelLog from_kernel();
  // Adds an Xid from NVML's events, with its time on the log's clock.
  void add_from_nvml(KernelEvent xid, KernelLog& events);

 private:
  const Host* host_;
  Result<KmsgReader> log_;
  // The newest record's time, and when it was read. The log's clock drifts from the uptime.
  int64_t latest_second_ = 0;
  Clock::time_point latest_read_ = Clock::now();
  std::map<std::pair<std::string, int>, int64_t> unpaired_;  // the time of each Xid that NVML has yet to tell
};

}  // namespace gpunode
