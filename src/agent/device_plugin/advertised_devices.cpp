#include "agent/device_plugin/advertised_devices.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// Keeps a device list under gRPC's default message limit of 4 MiB, which the kubelet uses.
constexpr int64_t kMostDeviceIds = 60'000;

void advertise_unit(AdvertisedDevices& advertised, const std::string& name, AdvertisedUnit entry) {
  if (entry.unit.uuid.empty()) return;
  auto resource = std::ranges::find(advertised.resources, name, &Resource::plain_name);
  if (resource == advertised.resources.end())
    resource = advertised.resources.insert(resource, {.name = name, .plain_name = name});
  entry.healthy = entry.healthy && entry.unit.problem.empty();
  resource->units.push_back(std::move(entry));
}

void share_resource(Resource& resource, AdvertisedDevices& advertised) {
  const auto wanted = advertised.config.replicas.find(resource.plain_name);
  if (wanted == advertised.config.replicas.end()) return;
  if (advertised.config.renames_shared) resource.name += ".shared";
  resource.replicas = std::min(wanted->second, kMostDeviceIds / std::ssize(resource.units));
  if (resource.replicas == wanted->second) return;
  advertised.notices.push_back(
      {.id = "too-many-replicas",
       .text =
           fmt::format("{} gets {} replicas, not {}: the kubelet takes no more than {} devices in one list",
                       resource.name, resource.replicas, wanted->second, kMostDeviceIds),
       .is_error = false,
       .subjects = {resource.name}});
}

void withdraw_unfit_for_mps(Resource& resource, AdvertisedDevices& advertised) {
  std::map<std::string, Strings> gpus_by_reason;
  size_t withdrawn = 0;
  for (AdvertisedUnit& one : resource.units) {
    const ScannedGpu& gpu = advertised.gpus[one.gpu_index];
    const std::string reason = why_not_for_mps(gpu, resource.replicas);
    if (reason.empty()) continue;
    one.healthy = false;
    ++withdrawn;
    add_once(gpus_by_reason[reason], gpu.address);
  }
  for (const auto& [reason, gpus] : gpus_by_reason) {
    advertised.notices.push_back({.id = "mps-unsupported",
                                  .text = fmt::format("{} cannot be offered: {}", join_some(gpus), reason),
                                  .is_error = withdrawn == resource.units.size(),
                                  .subjects = gpus});
  }
}

// Lists the kinds of device on the node. "" if all GPUs are whole, or all have MIG instances of one profile.
std::string why_not_uniform(const std::vector<ScannedGpu>& gpus) {
  Strings kinds;
  for (const ScannedGpu& gpu : gpus) {
    if (gpu.compute_capability.empty()) continue;  // it has never answered
    if (gpu.mig_enabled != true) add_once(kinds, "whole GPUs");
    for (const Unit& instance : gpu.instances) add_once(kinds, instance.profile);
  }
  return kinds.size() > 1 ? printable(join(kinds)) : "";
}

void advertise_gpu(AdvertisedDevices& advertised, size_t gpu_index, bool healthy, Strings& unsplit) {
  const ScannedGpu& gpu = advertised.gpus[gpu_index];
  const MigStrategy strategy = advertised.config.mig_strategy;
  const bool is_split = gpu.mig_enabled == true;
  if (!is_split || strategy == MigStrategy::none) {
    // If a GPU has never answered, it may be in MIG mode, so its resource is known only with the strategy
    // none.
    if (strategy == MigStrategy::none || !gpu.compute_capability.empty())
      advertise_unit(advertised, std::string(kGpuResource),
                     {.unit = gpu.whole, .gpu_index = gpu_index, .healthy = healthy && !is_split});
    if (is_split) unsplit.push_back(gpu.address);
    return;
  }
  for (const Unit& instance : gpu.instances) {
    const std::string name =
        strategy == MigStrategy::single
            ? std::string(kGpuResource)
            : "nvidia.com/mig-" + replace_all(replace_all(instance.profile, "+", "."), ",", ".");
    advertise_unit(advertised, name, {.unit = instance, .gpu_index = gpu_index, .healthy = healthy});
  }
}

}  // namespace

const AdvertisedUnit* Resource::find(std::string_view id) const {
  const std::string_view uuid = cut(id, "::").first;
  const auto found =
      std::ranges::find_if(units, [&](const AdvertisedUnit& one) { return one.unit.uuid == uuid; });
  return found != units.end() ? &*found : nullptr;
}

std::string why_not_for_mps(const ScannedGpu& gpu, int64_t replicas) {
  constexpr int64_t kVolta = 7;
  constexpr int64_t kMostClientsBeforeVolta = 16;
  if (gpu.mig_enabled == true) return "sharing.mps does not work in MIG mode";
  if (gpu.answered && !gpu.total_bytes)
    return "NVML does not give the size of the memory that MPS is to divide";
  if (to_integer(cut(gpu.compute_capability, ".").first).value_or(kVolta) < kVolta &&
      replicas > kMostClientsBeforeVolta)
    return fmt::format("before Volta, MPS takes {} replicas, not {}", kMostClientsBeforeVolta, replicas);
  return "";
}

AdvertisedDevices devices_to_advertise(const NodeScan& scan, const GpuHealthState& state,
                                       const PluginConfig& config, const Strings& held_back) {
  AdvertisedDevices advertised{.config = config,
                               .gpus = scan.gpus,
                               .control_files = scan.control_files,
                               .extra_cdi_devices = scan.extra_cdi_devices};
  advertised.config.list_strategies = scan.injection.strategies;
  advertised.config.imex_channels = scan.imex_channels;
  if (const std::string kinds =
          config.mig_strategy == MigStrategy::single ? why_not_uniform(advertised.gpus) : "";
      !kinds.empty()) {
    advertised.breaks_single_strategy = true;
    advertised.notices.push_back(
        {.id = "mig-strategy-unmet",
         .text = fmt::format("no GPU is offered, since the MIG strategy is single and the node has {}. Fix: "
                             "split all GPUs alike, or use the strategy mixed.",
                             kinds)});
    return advertised;
  }
  Strings unsplit;
  for (size_t gpu_index = 0; gpu_index < advertised.gpus.size(); ++gpu_index) {
    const ScannedGpu& gpu = advertised.gpus[gpu_index];
    advertise_gpu(
        advertised, gpu_index,
        gpu.answered && !state.withdrawn.contains(gpu.address) && !scan.injection.strategies.empty(),
        unsplit);
  }
  if (!unsplit.empty()) {
    advertised.notices.push_back(
        {.id = "mig-strategy-unmet",
         .text = fmt::format("GPUs in MIG mode are not offered, since the MIG strategy "
                             "is none ({}). Fix: use the strategy single or mixed.",
                             join_some(unsplit)),
         .is_error = unsplit.size() == advertised.gpus.size(),
         .subjects = unsplit});
  }
  for (Resource& resource : advertised.resources) {
    share_resource(resource, advertised);
    if (advertised.uses_mps(resource)) withdraw_unfit_for_mps(resource, advertised);
    for (AdvertisedUnit& one : resource.units) {
      if (has(held_back, one.unit.uuid) || has(held_back, advertised.gpus[one.gpu_index].whole.uuid))
        one.healthy = false;
    }
  }
  return advertised;
}

}  // namespace gpunode
