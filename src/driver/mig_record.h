#pragma once

#include <map>
#include <string>

#include "driver/gpu.h"
#include "host/host.h"

// The MIG layout that was last applied. A boot or a reset destroys the instances, and this brings them back.
namespace gpunode {

constexpr const char* kMigRecordPath = "/var/lib/gpunode/mig.json";

using MigCounts = std::map<std::string, unsigned>;  // by the device's profile: "1g.10gb", "1c.3g.40gb"

struct GpuLayout {
  bool enabled = false;
  MigCounts devices;
  bool mode_only = false;  // any instances will do
  bool operator==(const GpuLayout&) const = default;
  GPUNODE_FIELDS(enabled, devices, mode_only)
};

struct MigRecord {
  std::string name;
  std::map<std::string, GpuLayout> gpus;  // by PCI address
  bool operator==(const MigRecord&) const = default;
  GPUNODE_FIELDS(name, gpus)
};

// It is absent if no layout was ever applied.
[[nodiscard]] Result<MigRecord> read_mig_record(const Host& host);
[[nodiscard]] Result<void> write_mig_record(const Host& host, const MigRecord& record);

// Suffixes such as "+me" are not compared, since only root can read them.
bool has_layout(const Gpu& gpu, const GpuLayout& layout);

}  // namespace gpunode
