#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checks/check.h"
#include "snapshot/snapshot.h"

// The ways in which a user of this node can ask a runtime for GPUs. Pure functions of a Snapshot.
namespace gpunode {

struct ContainerRoute {
  std::string name;  // "docker-gpus"
  Strings flags;     // what the user adds to the client's `run`
  bool uses_cdi = false;
  std::string remark;  // what a pass does not prove, or why it is not tried
  // Set if it is not tried: skipped if nothing is known to rely on it, and otherwise unknown.
  std::optional<CheckStatus> untried;
};

struct RuntimeRoutes {
  const Engine* engine = nullptr;
  std::vector<ContainerRoute> routes;
};

// One entry for each kind of runtime that the node has, or only for the one of that name.
std::vector<RuntimeRoutes> find_container_routes(const Snapshot& node, std::string_view only_runtime);

// The GPUs that a container must get when it asks for all.
std::vector<const Gpu*> gpus_for_containers(const Snapshot& node);
// The device files that CUDA needs for those.
Strings devices_for_containers(const Snapshot& node);

// The flag that mounts a file of the node, read-only.
std::string bind_mount_flag(EngineKind kind, std::string_view source, std::string_view target);

}  // namespace gpunode
