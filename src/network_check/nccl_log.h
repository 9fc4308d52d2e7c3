#pragma once

#include <string>
#include <string_view>

#include "base/fields.h"

namespace gpunode {

// What NCCL's log at the level INFO tells of a run.
struct NcclLog {
  std::string transport;  // "IB", "IB/GDRDMA", "Socket", "Libfabric/tcp"
  std::string warning;    // the first
  GPUNODE_FIELDS(transport, warning)

  void read_line(std::string_view line);
  [[nodiscard]] bool shows_tcp() const;
};

}  // namespace gpunode
