#include "agent/dra/devices.h"

#include <algorithm>

#include "agent/notice.h"
#include "base/format.h"

namespace gpunode {
namespace {

std::string whole_device_name(const ScannedGpu& gpu) {
  return fmt::format("gpu-{}", gpu.minor_number.value_or(0));
}

std::string mig_device_name(const ScannedGpu& gpu, std::string_view profile, const InstancePlace& place) {
  const std::string plain = join(owned(words(replace_all(lower(profile), ".", ""), "+,-")), "-");
  return fmt::format("{}-mig-{}-{}-{}", whole_device_name(gpu), plain, place.profile_id, place.start);
}

void add_existing_devices(const ScannedGpu& gpu, DraDevices& devices) {
  // A GPU that has never answered may be in MIG mode.
  if (!gpu.minor_number || gpu.whole.uuid.empty() || gpu.compute_capability.empty()) return;
  if (gpu.mig_enabled != true)
    return devices.push_back({.name = whole_device_name(gpu), .gpu = &gpu, .unit = &gpu.whole});
  std::map<std::string, int> named;
  for (const Unit& instance : gpu.instances) {
    if (!instance.place || instance.profile.empty()) continue;
    std::string name = mig_device_name(gpu, instance.profile, *instance.place);
    // The compute instances of one GPU instance share its place.
    if (const int earlier = named[name]++; earlier > 0) name += fmt::format("-{}", earlier);
    devices.push_back({.name = name, .gpu = &gpu, .unit = &instance, .place = instance.place});
  }
}

}  // namespace

bool DraDevice::is_among(const Strings& uuids) const {
  return has(uuids, gpu->whole.uuid) || (unit != nullptr && has(uuids, unit->uuid));
}

bool DraDevice::overlaps(const DraDevice& other) const {
  if (gpu != other.gpu) return false;
  if (unit != nullptr && other.unit != nullptr) return unit == other.unit;
  return !place || !other.place ||
         (place->start < other.place->start + other.place->size &&
          other.place->start < place->start + place->size);
}

DraDevices existing_devices(const std::vector<ScannedGpu>& gpus) {
  DraDevices devices;
  for (const ScannedGpu& gpu : gpus) add_existing_devices(gpu, devices);
  return devices;
}

DraDevices possible_devices(const std::vector<ScannedGpu>& gpus, const Strings& made_on_demand) {
  const DraDevices existing = existing_devices(gpus);
  DraDevices fixed = existing;
  std::erase_if(fixed, [&](const DraDevice& device) {
    return !device.gpu->mig_profiles.empty() && has(made_on_demand, device.name);
  });
  DraDevices devices = fixed;
  for (const ScannedGpu& gpu : gpus) {
    for (const MigProfile& profile : gpu.mig_profiles) {
      for (const unsigned start : profile.starts) {
        const InstancePlace place{.profile_id = profile.id, .start = start, .size = profile.size};
        DraDevice device{.name = mig_device_name(gpu, profile.name, place),
                         .gpu = &gpu,
                         .profile = &profile,
                         .place = place};
        if (std::ranges::any_of(fixed, [&](const DraDevice& one) { return one.overlaps(device); })) continue;
        if (const DraDevice* made = find_device(existing, device.name)) device.unit = made->unit;
        if (gpu.minor_number) devices.push_back(std::move(device));
      }
    }
  }
  return devices;
}

const DraDevice* find_device(const DraDevices& devices, std::string_view name) {
  const auto found = std::ranges::find(devices, name, &DraDevice::name);
  return found != devices.end() ? &*found : nullptr;
}

Unfitness unfitness_of(const DraNode& node, const DraDevice& device) {
  if (const auto found = node.withdrawn.find(device.gpu->address); found != node.withdrawn.end())
    return found->second;
  if (!device.gpu->answered) return {.id = "no-answer", .text = "the GPU does not answer"};
  if (device.unit == nullptr || device.unit->problem.empty()) return {};
  return {.id = std::string(kNotPrepared), .text = printable(device.unit->problem)};
}

}  // namespace gpunode
