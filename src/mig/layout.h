#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "driver/mig_gpu.h"
#include "driver/mig_record.h"

// Which MIG devices each GPU of a node is to have.
namespace gpunode {

// A GPU of the node. Layouts count them in the order of the PCI bus, from 0.
struct NodeGpu {
  size_t index = 0;
  std::string device_id, subsystem_id;  // "0x233010DE"
  MigGpu mig;
};

struct LayoutEntry {
  // The GPUs that it is for. Each is empty for any.
  std::optional<std::vector<size_t>> indexes;
  Strings device_filters;  // "0x233010DE", or with a subsystem "0x233010DE:0x16C110DE"
  std::string address;

  GpuLayout layout;
  std::string fill;  // in place of the layout's devices: "balanced", or a profile as "all-PROFILE" spells it

  [[nodiscard]] bool is_for(const NodeGpu& gpu) const;
  // The layout's devices, or those that `fill` means with these profiles.
  [[nodiscard]] Result<MigCounts> devices_on(const MigGpu& gpu) const;
};

struct MigLayout {
  std::string name;
  std::vector<LayoutEntry> entries;

  // The last entry that is for the GPU; null if none is.
  [[nodiscard]] const LayoutEntry* entry_for(const NodeGpu& gpu) const;
};

// all-disabled, all-enabled, all-balanced or all-PROFILE.
std::optional<MigLayout> built_in_layout(const std::string& name);
MigLayout recorded_layout(const MigRecord& record);

}  // namespace gpunode
