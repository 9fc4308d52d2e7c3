#pragma once

#include "checks/card.h"
#include "host/host.h"

// The node's libnccl, in a worker.
namespace gpunode {

struct NcclLibrary {
  void* handle = nullptr;
// NOLINTNEXTLINE(cppcoreguidelines-macro-usage, bugprone-macro-parentheses)
#define GPUNODE_DECLARE(symbol, returned, ...) DriverFunction<returned(__VA_ARGS__)> symbol{handle, #symbol};
  using Status = nccl::Status;
  using Communicator = nccl::Communicator;
  using UniqueId = nccl::UniqueId;
  GPUNODE_NCCL_FUNCTIONS(GPUNODE_DECLARE)
#undef GPUNODE_DECLARE

  // "ncclAllReduce returned 6, remote process exited: …"
  [[nodiscard]] std::string describe_error(std::string_view call, Status status) const;
};

[[nodiscard]] Result<NcclLibrary> load_nccl(const Host& host, const std::string& path);

}  // namespace gpunode
