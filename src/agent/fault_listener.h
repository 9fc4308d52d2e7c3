#pragma once

#include <cstdint>

#include "host/kernel_log.h"

namespace gpunode {

// Follows the kernel's log, so that a fault is acted on before the next scan.
class FaultListener {
 public:
  explicit FaultListener(const Host& host);

  // The events that were logged since the last call. It does not block.
  KernelLog from_kernel();
  // The time of the newest record, in seconds since boot. The log's clock drifts from the uptime.
  [[nodiscard]] int64_t latest_second() const { return latest_second_; }

 private:
  Result<KmsgReader> log_;
  int64_t latest_second_ = 0;
};

}  // namespace gpunode
