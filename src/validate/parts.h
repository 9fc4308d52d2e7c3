#pragma once

#include <optional>
#include <string>

#include "checks/check.h"
#include "health/health.h"
#include "snapshot/snapshot.h"

// Whether one part of a node is ready.
namespace gpunode {

enum class NodePart : uint8_t { driver, runtime, cuda, plugin };
constexpr auto names_of(NodePart /*tag*/) {
  return std::to_array<std::string_view>({"driver", "runtime", "cuda", "plugin"});
}

struct PartRequest {
  NodePart part = NodePart::driver;
  std::string root, driver_root, kubelet_root;
  Seconds timeout{};  // for the kernel that `cuda` runs, or the call that `plugin` makes
};

struct Validation {
  CheckStatus status = CheckStatus::unknown;
  std::string reason;
  std::optional<Finding> cause;  // of doctor's findings, the one that stands in the way
  Gaps unchecked;

  [[nodiscard]] bool is_ready() const {
    return status == CheckStatus::passed || status == CheckStatus::skipped;
  }
};

Validation validate_part(const Host& host, const Snapshot& snapshot, const Report& report,
                         const Health& health, const PartRequest& request);

}  // namespace gpunode
