#pragma once

#include <string_view>
#include <vector>

#include "checks/node_info.h"
#include "checks/steps.h"
#include "snapshot/snapshot.h"

// Which GPUs to test, and whether they may be.
namespace gpunode {

// The node as it is at one moment.
struct NodeView {
  Snapshot snapshot;
  CheckNodeInfo node_info;
};

// The pointers lead into the view.
struct ChosenGpu {
  TestedGpu tested;
  const Gpu* gpu = nullptr;
  const MigInstance* instance = nullptr;
};

// Whether an index, a UUID, a PCI address or a device file means this GPU, or one of its MIG instances.
bool means_gpu(std::string_view name, const Gpu& gpu);
bool is_own_job(const CheckRequest& request, const RunningJob& job);
// A GPU with MIG instances gives one for each. It fails for a name that no GPU has.
[[nodiscard]] Result<std::vector<ChosenGpu>> choose_gpus(const CheckRequest& request, const NodeView& view);

// Why no test can run on it, as a failed or an unknown result of `test`.
std::optional<CheckResult> find_obstacle(const ChosenGpu& chosen, const std::string& test);
// The busy guard: skipped if it is in use, unknown if that cannot be ruled out, and nothing if it is idle.
std::optional<CheckResult> find_use(const CheckRequest& request, const NodeView& view,
                                    const ChosenGpu& chosen);

// A test of the whole node cannot pass while one of its GPUs is missing from the driver's list.
std::optional<CheckResult> find_unlisted(const CheckRequest& request, const NodeView& view);

}  // namespace gpunode
