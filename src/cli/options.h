#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "cli/arguments.h"
#include "knowledge/policy.h"

namespace gpunode {

constexpr int kExitFine = 0;
constexpr int kExitProblem = 1;
constexpr int kExitUsage = 2;
constexpr int kExitUnknown = 3;

// The flags that most commands share.
struct NodeOptions {
  std::string root = "/";
  std::string driver_root;
  double timeout_seconds = 0;  // none was given
  std::optional<Policy> policy;

  [[nodiscard]] std::optional<Seconds> timeout() const {
    return timeout_seconds > 0 ? std::optional(Seconds(timeout_seconds)) : std::nullopt;
  }
};

// --root and --driver-root.
std::vector<Flag> declare_roots(Arguments command, NodeOptions& options);
// Those, and --timeout.
std::vector<Flag> declare_node(Arguments command, NodeOptions& options);
// --policy.
void declare_policy(Arguments command, std::optional<Policy>& policy);
// --max-silence. `action` is what silence then causes.
void declare_max_silence(Arguments command, double& seconds, std::string_view action);
// --output text|json.
void declare_output(Arguments command, bool& json);

}  // namespace gpunode
