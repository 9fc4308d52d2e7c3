#pragma once

#include <map>
#include <string>

#include "host/kernel_log.h"
#include "metrics/xid_history.h"

namespace gpunode {

// Hears of faults as they happen, from the kernel's log and from NVML's events. Each of the two misses some.
class FaultListener {
 public:
  explicit FaultListener(const Host& host);

  // What has come since the last call. It does not block.
  KernelLog from_kernel();
  KernelLog from_nvml(const XidHistory& history);

 private:
  UniqueFd log_;
  std::string unfinished_;
  int64_t latest_second_ = 0;  // by the log's clock, which drifts from the uptime
  std::map<std::pair<std::string, int>, int64_t> heard_;
};

}  // namespace gpunode
