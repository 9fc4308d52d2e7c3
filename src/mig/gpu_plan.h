#pragma once

#include "mig/layout.h"
#include "mig/unit_holders.h"

namespace gpunode {

// What it takes to give one GPU its layout.
struct GpuPlan {
  GpuLayout layout;  // with its devices counted
  MigEdit edit;
  bool awaits_profiles = false;  // the instances can be planned only once MIG is on
  Strings ending_units, wanted_units;
  Strings steps;  // for a person
};

// An error says why the GPU cannot have the layout.
[[nodiscard]] Result<GpuPlan> plan_gpu(const MigGpu& gpu, const LayoutEntry& entry,
                                       const UnitHolders& holders);

}  // namespace gpunode
