#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/result.h"
#include "configure/plan.h"

namespace gpunode {

// What an action would change on the node as it is now.
struct NodeChange {
  std::string summary;       // one sentence, in the imperative
  std::optional<Plan> edit;  // for a runtime's configuration
  // Empty if there is nothing to change. It must end in bounded time, and fails with ETIMEDOUT if it
  // cannot tell whether the change was made.
  std::function<Result<void>()> apply;
};

// A preview's `apply` is never called, so it may skip work that only the real change needs.
enum class ChangeUse : bool { preview, apply };

// Reads the node and writes nothing. An error says why the action cannot be made.
using ChangeFinder = std::function<Result<NodeChange>(ChangeUse)>;

}  // namespace gpunode
