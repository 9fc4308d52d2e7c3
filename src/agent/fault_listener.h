#pragma once

#include <string>

#include "host/kernel_log.h"

namespace gpunode {

// Follows the kernel's log, so that a fault is acted on before the next scan.
class FaultListener {
 public:
  explicit FaultListener(const Host& host);

  // What has come since the last call. It does not block.
  KernelLog from_kernel();
  // Since the boot, by the log's clock, which drifts from the uptime.
  [[nodiscard]] int64_t latest_second() const { return latest_second_; }

 private:
  UniqueFd log_;
  std::string unfinished_;
  int64_t latest_second_ = 0;
};

}  // namespace gpunode
