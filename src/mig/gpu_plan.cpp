#include "mig/gpu_plan.h"

#include <algorithm>

#include "base/format.h"
#include "mig/profile_names.h"
#include "mig/solver.h"

namespace gpunode {
namespace {

std::vector<MigPlace> busy_places(const MigGpu& gpu, const UnitHolders& holders) {
  std::vector<MigPlace> busy;
  for (const GpuInstance& instance : gpu.instances) {
    if (std::ranges::any_of(instance.devices,
                            [&](const MigDevice& one) { return holders.by_uuid.contains(one.uuid); }))
      busy.push_back(instance.place);
  }
  return busy;
}

void sort_units(const MigGpu& gpu, GpuPlan& plan) {
  if (gpu.enabled != true) (plan.layout.enabled ? plan.ending_units : plan.wanted_units).push_back(gpu.uuid);
  for (const GpuInstance& instance : gpu.instances) {
    const bool ends = std::ranges::count(plan.edit.destroy, instance.place) > 0;
    for (const MigDevice& device : instance.devices)
      (ends ? plan.ending_units : plan.wanted_units).push_back(device.uuid);
  }
}

Strings steps_of_plan(const MigGpu& gpu, const GpuPlan& plan) {
  const auto name_at = [&](const MigPlace& place, const std::vector<unsigned>& devices) {
    const MigProfile* profile = gpu.find_profile(place.profile_id);
    if (profile == nullptr) return std::string();
    MigCounts parts;
    for (const unsigned slices : devices) {
      if (slices < profile->slices) ++parts[MigDeviceName{profile->name, slices, profile->slices}.text()];
    }
    return fmt::format("{} at slice {}{}{}", profile->name, place.start, parts.empty() ? "" : ", as ",
                       describe(parts));
  };
  Strings steps;
  for (const MigPlace& place : plan.edit.destroy) steps.push_back("destroy " + name_at(place, {}));
  if (plan.edit.mode) steps.emplace_back(plan.layout.enabled ? "turn MIG on" : "turn MIG off");
  for (const NewInstance& one : plan.edit.create)
    steps.push_back("create " + name_at(one.place, one.devices));
  if (plan.awaits_profiles) steps.emplace_back("place the instances, once the GPU names its profiles");
  return steps;
}

}  // namespace

Result<GpuPlan> plan_gpu(const MigGpu& gpu, const LayoutEntry& entry, const UnitHolders& holders) {
  GpuPlan plan{.layout = entry.layout};
  if (!entry.layout.enabled) {
    for (const GpuInstance& instance : gpu.instances) plan.edit.destroy.push_back(instance.place);
  } else if (entry.layout.mode_only) {
    plan.layout.devices.clear();
  } else if (gpu.enabled != true && gpu.profiles.empty()) {
    plan.awaits_profiles = !entry.fill.empty() || !entry.layout.devices.empty();
  } else {
    const Result<MigEdit> edit = entry.devices_on(gpu).and_then([&](const MigCounts& devices) {
      plan.layout.devices = devices;
      return solve_placements(gpu, devices, busy_places(gpu, holders));
    });
    if (!edit) return fail(edit.error());
    plan.edit = *edit;
  }
  // A pending mode would come into effect at the next reset.
  if (gpu.enabled != entry.layout.enabled || gpu.has_pending_mode) plan.edit.mode = entry.layout.enabled;
  sort_units(gpu, plan);
  plan.steps = steps_of_plan(gpu, plan);
  return plan;
}

}  // namespace gpunode
