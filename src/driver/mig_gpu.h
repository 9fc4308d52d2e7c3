#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fields.h"

// How a GPU can be partitioned, and how it is. Places and sizes are in memory slices.
namespace gpunode {

struct MigProfile {
  std::string name;  // "1g.10gb+me"
  unsigned id = 0;
  unsigned slices = 0;  // of compute
  unsigned most = 0;    // instances on one GPU
  unsigned size = 0;
  std::vector<unsigned> starts;
  std::map<std::string, uint64_t> shares;  // keyed as in MigInstance
  GPUNODE_FIELDS(name, id, slices, most, size, starts, shares)
};

// Names a GPU instance, whether or not it exists. The driver's own ids are known only afterwards.
struct MigPlace {
  unsigned profile_id = 0, start = 0;
  bool operator==(const MigPlace&) const = default;
  GPUNODE_FIELDS(profile_id, start)
};

// A compute instance: what a container is given.
struct MigDevice {
  std::string uuid;
  unsigned id = 0, slices = 0;
  GPUNODE_FIELDS(uuid, id, slices)
};

struct GpuInstance {
  MigPlace place;
  unsigned id = 0;
  std::vector<MigDevice> devices;
  GPUNODE_FIELDS(place, id, devices)
};

struct MigGpu {
  std::string address, uuid;
  std::optional<bool> enabled;  // none on a GPU without MIG
  bool has_pending_mode = false;
  std::vector<MigProfile> profiles;  // before Hopper, there may be none while MIG is off
  std::vector<GpuInstance> instances;
  std::string error;  // why the rest is not known
  GPUNODE_FIELDS(address, uuid, enabled, has_pending_mode, profiles, instances, error)

  // Both are null if there is none.
  [[nodiscard]] const MigProfile* find_profile(unsigned id) const;
  [[nodiscard]] const GpuInstance* find_instance(const MigPlace& place) const;
};
using MigGpus = std::vector<MigGpu>;

struct NewInstance {
  MigPlace place;
  std::vector<unsigned> devices;  // the slices of each
  GPUNODE_FIELDS(place, devices)
};

// The changes to one GPU, in this order. Each is skipped as far as it has been made.
struct MigEdit {
  std::vector<MigPlace> destroy;
  std::optional<bool> mode;
  std::vector<NewInstance> create;
  GPUNODE_FIELDS(destroy, mode, create)

  [[nodiscard]] bool is_empty() const { return destroy.empty() && !mode && create.empty(); }
};

}  // namespace gpunode
