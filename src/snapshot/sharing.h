#pragma once

#include <string>
#include <vector>

#include "base/fields.h"
#include "host/host.h"

// How the node's GPUs are offered and divided, as the agent, a DRA driver and MPS have recorded it.
namespace gpunode {

// What the agent last wrote in this boot. It may have ended since.
struct AgentRecord {
  std::string mode;   // "watch", "plugin" or "dra"
  Strings held_back;  // UUIDs that it keeps off offer for a change, and not for a fault
  Strings published;  // UUIDs in its ResourceSlices
  Strings on_demand;  // UUIDs of the GPUs whose MIG instances it makes for each claim
  GPUNODE_FIELDS(mode, held_back, published, on_demand)
};

struct DraSocket {
  std::string path;  // where a driver for gpu.nvidia.com registers with the kubelet
  bool exists = false;
  GPUNODE_FIELDS(path, exists)
};

struct MpsRecord {
  std::string name, log;
  Strings devices;        // the UUIDs that it is asked to serve
  std::string problem;    // why it does not; "" while it runs or starts
  Strings changed_modes;  // the addresses of the GPUs that were made exclusive for it
  bool is_supervised = false;
  GPUNODE_FIELDS(name, log, devices, problem, changed_modes, is_supervised)
};

// Each fails with ENOENT on a node that does not use that part.
[[nodiscard]] Result<AgentRecord> read_agent_record(const Host& host, const std::string& boot_id);
[[nodiscard]] Result<std::vector<MpsRecord>> read_mps_records(const Host& host);

DraSocket find_dra_socket(const Host& host, const std::string& kubelet_root);

}  // namespace gpunode
