#pragma once

#include <map>
#include <optional>
#include <string>

#include "host/host.h"

// Who stands in the way of ending a unit: a whole GPU that is to enter MIG mode, or a MIG device.
namespace gpunode {

struct UnitHolders {
  std::map<std::string, Strings> by_uuid;  // "python (pid 5000, job 812)", "pod ml/train-0"
  std::string doubt;                       // why there may be others; "" if there are none
};

struct HolderQuestion {
  std::string root, driver_root;
  std::optional<std::string> pod_resources_socket;  // "" to find it; none to trust the kubelet's files
};

// A pod, a claim or a Slurm job holds its device even while it has no process on it.
UnitHolders find_unit_holders(const Host& host, const HolderQuestion& question);

}  // namespace gpunode
