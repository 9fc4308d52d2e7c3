#pragma once

#include "agent/dra/devices.h"
#include "base/tree.h"

// The specs of the node's ResourceSlices, as the API server stores them.
namespace gpunode {

// Where a cluster wants the counters of partitionable devices.
enum class CounterLayout : uint8_t {
  unsupported,
  with_devices,  // Kubernetes 1.34
  apart,         // from 1.35
};
constexpr auto names_of(CounterLayout /*tag*/) {
  return std::to_array<std::string_view>({"unsupported", "with-devices", "apart"});
}

// What the cluster's feature gates let a slice hold. Each is found out only once it matters.
struct SliceFeatures {
  std::optional<bool> has_taints;
  std::optional<CounterLayout> counters;
  GPUNODE_FIELDS(has_taints, counters)
};

struct SliceContents {
  Tree::List specs;   // each with only `devices`, `sharedCounters` or both
  Strings fit_uuids;  // of the devices that exist, and that any claim can get
};

SliceContents slice_contents(const DraNode& node, const Strings& made_on_demand,
                             const SliceFeatures& features);
Tree taints_for(std::string_view finding_id, bool is_lost);

}  // namespace gpunode
