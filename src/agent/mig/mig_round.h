#pragma once

#include <string>

#include "mig/apply.h"

// The worker in which the agent brings the node one round closer to its MIG layout.
namespace gpunode {

constexpr std::string_view kMigRoundJob = "agent-mig";

struct MigRoundRequest {
  std::string root, driver_root, pod_resources_socket;
  std::string name;               // of the layout; "" for the one that was last applied
  std::string file, bytes;        // the custom layouts
  bool leaves_instances = false;  // of a GPU for which the layout names none
  bool may_change_mode = false;
  Strings offered;
  GPUNODE_FIELDS(root, driver_root, pod_resources_socket, name, file, bytes, leaves_instances,
                 may_change_mode, offered)
};

struct MigRound {
  MigStatus status = MigStatus::in_place;
  std::string reason;
  std::vector<GpuChange> gpus;
  bool has_other_manager = false;  // then nothing was looked at
  Strings warnings;
  GPUNODE_FIELDS(status, reason, gpus, has_other_manager, warnings)
};

void serve_mig_round_job(const Host& host, const MigRoundRequest& request);

}  // namespace gpunode
