#pragma once

#include <string>
#include <vector>

#include "driver/mig_job.h"
#include "mig/layout.h"

namespace gpunode {

struct MigNode {
  MigAccess access;
  std::vector<NodeGpu> gpus;  // one that does not answer is among them, with its error
};

// Fails with EIO if the driver cannot be asked at all.
[[nodiscard]] Result<MigNode> read_mig_node(const Host& host, const std::string& root,
                                            const std::string& driver_root);

}  // namespace gpunode
