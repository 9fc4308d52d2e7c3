#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.h"

namespace gpunode {

struct Gpu;
struct Snapshot;

struct GresRequest {
  std::string node;  // for a NodeName= on each line
  std::string type;  // in place of the model's name
  // The device file of a MIG capability such as "gpu0/gi1/access".
  std::function<std::optional<std::string>(const std::string&)> capability_file;
};

// Fails with EIO rather than describe fewer GPUs than the node has.
[[nodiscard]] Result<std::string> generate_gres_conf(const Snapshot& snapshot, const GresRequest& request);

}  // namespace gpunode
