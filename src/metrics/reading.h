#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"

namespace gpunode {

// By the field's own name, in the notation that is exported. What could not be read has no entry.
using FieldValues = std::map<std::string, std::string>;

struct InstanceReading {
  unsigned id = 0;  // of the GPU instance
  std::string profile;
  FieldValues values;  // only those that differ by instance
  GPUNODE_FIELDS(id, profile, values)
};

struct PeerStatus {
  unsigned gpu = 0, status = 0;
  GPUNODE_FIELDS(gpu, status)
};

// One GPU at one moment.
struct GpuReading {
  Gpu gpu;
  FieldValues values;
  std::vector<InstanceReading> instances;
  std::vector<PeerStatus> peers;
  bool hears_xids = false;  // NVML's events are on
  GPUNODE_FIELDS(gpu, values, instances, peers, hears_xids)
};

// "0000:3b:00.0" as NVML writes it: "00000000:3B:00.0".
std::string nvml_bus_id(std::string_view address);

}  // namespace gpunode
