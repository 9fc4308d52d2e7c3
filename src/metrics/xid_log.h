#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

namespace gpunode {

struct LoggedXid {
  std::string gpu;  // PCI address
  int code = 0;
  int64_t age_seconds = 0;
  bool before_reload = false;  // the driver has been loaded again since
  GPUNODE_FIELDS(gpu, code, age_seconds, before_reload)
};

// What is new in the kernel log.
struct XidLog {
  std::vector<LoggedXid> xids;
  bool driver_loaded = false;
  int64_t next_record = 0;
  int64_t latest_second = 0;  // the time of the newest record, in seconds since boot
  GPUNODE_FIELDS(xids, driver_loaded, next_record, latest_second)
};

// Reads from sequence number `first_record` on, so that each Xid is counted once even if the ring buffer
// wraps.
[[nodiscard]] Result<XidLog> read_xid_log(const Host& host, int64_t first_record);

}  // namespace gpunode
