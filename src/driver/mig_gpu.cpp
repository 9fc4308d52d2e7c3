#include "driver/mig_gpu.h"

#include <algorithm>

namespace gpunode {

const MigProfile* MigGpu::find_profile(unsigned id) const {
  const auto found = std::ranges::find(profiles, id, &MigProfile::id);
  return found != profiles.end() ? &*found : nullptr;
}

const GpuInstance* MigGpu::find_instance(const MigPlace& place) const {
  const auto found = std::ranges::find(instances, place, &GpuInstance::place);
  return found != instances.end() ? &*found : nullptr;
}

}  // namespace gpunode
