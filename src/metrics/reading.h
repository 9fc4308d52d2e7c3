#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "driver/gpu.h"

namespace gpunode {

// Values by the field's main name, formatted for export. A field that could not be read has no entry.
using FieldValues = std::map<std::string, std::string>;

struct InstanceReading {
  unsigned id = 0;  // the GPU instance's id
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
  bool receives_xid_events = false;  // NVML's Xid events are being received
  GPUNODE_FIELDS(gpu, values, instances, peers, receives_xid_events)
};

// "0000:3b:00.0" as NVML writes it: "00000000:3B:00.0".
std::string nvml_bus_id(std::string_view address);

}  // namespace gpunode
