#pragma once

#include <optional>
#include <string>

#include "checks/check.h"
#include "diagnose/report.h"
#include "snapshot/snapshot.h"

// Whether one part of a node is ready: "driver", "runtime", "cuda" or "plugin".
namespace gpunode {

struct ValidateRequest {
  std::string part;
  std::string root, driver_root, kubelet_root;
  std::chrono::duration<double> timeout{};  // for the question that follows the snapshot
};

struct Validation {
  CheckStatus status = CheckStatus::unknown;
  std::string reason;
  std::optional<Finding> cause;  // of doctor's findings, the one that stands in the way

  [[nodiscard]] bool is_ready() const {
    return status == CheckStatus::passed || status == CheckStatus::skipped;
  }
};

// Drops the snapshot's containers, unless gpunode runs in one: a pod's own fault is not the node's.
Validation validate_part(const Host& host, Snapshot& snapshot, const ValidateRequest& request);

}  // namespace gpunode
