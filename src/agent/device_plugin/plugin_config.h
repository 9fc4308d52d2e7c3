#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"

// The configuration of NVIDIA's device plugin, as far as it applies to gpunode.
namespace gpunode {

namespace strategy {
constexpr std::string_view kAuto = "auto";
constexpr std::string_view kCdi = "cdi-cri";
constexpr std::string_view kAnnotations = "cdi-annotations";
constexpr std::string_view kVariable = "envvar";
constexpr std::string_view kMounts = "volume-mounts";
}  // namespace strategy

// How MIG instances are advertised: not at all, as nvidia.com/gpu, or as a resource for each profile.
enum class MigStrategy : uint8_t { none, single, mixed };
constexpr auto names_of(MigStrategy /*tag*/) {
  return std::to_array<std::string_view>({"none", "single", "mixed"});
}

// How a container's GPUs are named to the runtime.
enum class IdStrategy : uint8_t { uuid, index };
constexpr auto names_of(IdStrategy /*tag*/) { return std::to_array<std::string_view>({"uuid", "index"}); }

// Whether replicas and MIG instances are spread over the GPUs, or packed onto as few as possible.
enum class SharingPolicy : uint8_t { distributed, packed };
constexpr auto names_of(SharingPolicy /*tag*/) {
  return std::to_array<std::string_view>({"distributed", "packed"});
}

struct PluginConfig {
  MigStrategy mig_strategy = MigStrategy::none;
  IdStrategy id_strategy = IdStrategy::uuid;
  SharingPolicy sharing_policy = SharingPolicy::distributed;
  Strings list_strategies = {std::string(strategy::kAuto)};
  std::string annotation_prefix = "cdi.k8s.io/", driver_root;
  bool passes_device_specs = false;
  bool gds = false, mofed = false, gdrcopy = false;
  Strings imex_channels;
  bool imex_required = false;

  std::map<std::string, int64_t> replicas;  // by the resource's name
  bool renames_shared = false, refuses_several_shares = false;
  bool uses_mps = false;  // the replicas are those of sharing.mps
  Strings ignored;        // keys that were given but have no effect

  bool operator==(const PluginConfig&) const = default;

  // Sets a key of the file, such as "flags.migStrategy". A list is given as comma-separated values.
  [[nodiscard]] Result<void> set(std::string_view key, std::string_view value);
};

// An error names the file, the key and the cause.
[[nodiscard]] Result<PluginConfig> parse_plugin_config(std::string_view bytes, const std::string& file);

bool uses_cdi(const Strings& strategies);
bool uses_handler(const Strings& strategies);

}  // namespace gpunode
