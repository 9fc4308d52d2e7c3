#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"
#include "base/text.h"
#include "driver/mig_gpu.h"

namespace gpunode {

using DevicePaths = std::map<std::string, std::string>;  // the host path for each path in the container
using MigShares = std::map<std::string, uint64_t>;

// Where a MIG instance lies on its GPU, in memory slices.
struct InstancePlace {
  unsigned profile_id = 0, start = 0, size = 0;
  GPUNODE_FIELDS(profile_id, start, size)
};

// What one container can be given: a whole GPU or a MIG instance.
struct Unit {
  std::string uuid, index;
  std::string profile;  // "1g.10gb"
  MigShares shares;
  DevicePaths files;
  std::string problem;  // why a container cannot have it
  std::optional<InstancePlace> place;
  GPUNODE_FIELDS(uuid, index, profile, shares, files, problem, place)
};

// A physical GPU. If it did not answer, only its place on the bus, and perhaps its name and UUID, are known.
struct ScannedGpu {
  std::string address, name, compute_capability, clique;
  bool answered = false, is_virtual = false;
  std::optional<bool> mig_enabled;
  std::optional<uint64_t> total_bytes;
  Unit whole;
  std::vector<Unit> instances;

  std::optional<int64_t> numa_node;
  std::string pci_class;
  Strings pci_route;  // from the host bridge down
  int64_t nvlinks = 0;
  Strings nvlink_peers;
  std::optional<unsigned> minor_number, brand, addressing_mode;
  std::vector<MigProfile> mig_profiles;  // only where instances are made on demand
  GPUNODE_FIELDS(address, name, compute_capability, clique, answered, is_virtual, mig_enabled, total_bytes,
                 whole, instances, numa_node, pci_class, pci_route, nvlinks, nvlink_peers, minor_number,
                 brand, addressing_mode, mig_profiles)
};

// Directly or through NVSwitches. Both are among `gpus`.
int64_t nvlinks_between(const std::vector<ScannedGpu>& gpus, const ScannedGpu& one, const ScannedGpu& other);

}  // namespace gpunode
