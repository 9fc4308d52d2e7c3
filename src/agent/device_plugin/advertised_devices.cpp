#include "agent/device_plugin/advertised_devices.h"

#include <algorithm>

#include "base/format.h"

namespace gpunode {
namespace {

// Keeps a device list under gRPC's default message limit of 4 MiB, which the kubelet uses.
constexpr int64_t kMostDeviceIds = 60'000;

void offer_unit(AdvertisedDevices& offer, const std::string& name, AdvertisedUnit offered) {
  if (offered.unit.uuid.empty()) return;
  auto resource = std::ranges::find(offer.resources, name, &Resource::plain_name);
  if (resource == offer.resources.end())
    resource = offer.resources.insert(resource, {.name = name, .plain_name = name});
  offered.healthy = offered.healthy && offered.unit.problem.empty();
  resource->units.push_back(std::move(offered));
}

void share_resource(Resource& resource, AdvertisedDevices& offer) {
  const auto wanted = offer.config.replicas.find(resource.plain_name);
  if (wanted == offer.config.replicas.end()) return;
  if (offer.config.renames_shared) resource.name += ".shared";
  resource.replicas = std::min(wanted->second, kMostDeviceIds / std::ssize(resource.units));
  if (resource.replicas == wanted->second) return;
  offer.notices.push_back(
      {.id = "too-many-replicas",
       .text =
           fmt::format("{} gets {} replicas, not {}: the kubelet takes no more than {} devices in one list",
                       resource.name, resource.replicas, wanted->second, kMostDeviceIds),
       .is_error = false,
       .subjects = {resource.name}});
}

// Lists the kinds of device on the node. "" if all GPUs are whole, or all have MIG instances of one profile.
std::string why_not_uniform(const std::vector<ScannedGpu>& gpus) {
  Strings kinds;
  for (const ScannedGpu& card : gpus) {
    if (card.compute_capability.empty()) continue;  // it has never answered
    if (card.mig_enabled != true) add_once(kinds, "whole GPUs");
    for (const Unit& instance : card.instances) add_once(kinds, instance.profile);
  }
  return kinds.size() > 1 ? printable(join(kinds)) : "";
}

void offer_card(AdvertisedDevices& offer, size_t place, bool healthy, Strings& unsplit) {
  const ScannedGpu& card = offer.gpus[place];
  const std::string& strategy = offer.config.mig_strategy;
  const bool is_split = card.mig_enabled == true;
  if (!is_split || strategy == "none") {
    // If a GPU has never answered, it may be in MIG mode, so its resource is known only with the strategy
    // none.
    if (strategy == "none" || !card.compute_capability.empty())
      offer_unit(offer, std::string(kGpuResource),
                 {.unit = card.whole, .card = place, .healthy = healthy && !is_split});
    if (is_split) unsplit.push_back(card.address);
    return;
  }
  for (const Unit& instance : card.instances) {
    const std::string name =
        strategy == "single"
            ? std::string(kGpuResource)
            : "nvidia.com/mig-" + replace_all(replace_all(instance.profile, "+", "."), ",", ".");
    offer_unit(offer, name, {.unit = instance, .card = place, .healthy = healthy});
  }
}

}  // namespace

const AdvertisedUnit* Resource::find(std::string_view id) const {
  const std::string_view uuid = cut(id, "::").first;
  const auto found =
      std::ranges::find_if(units, [&](const AdvertisedUnit& one) { return one.unit.uuid == uuid; });
  return found != units.end() ? &*found : nullptr;
}

AdvertisedDevices devices_to_advertise(const NodeScan& scan, const GpuHealthState& state,
                                       const PluginConfig& config) {
  AdvertisedDevices offer{.config = config,
                          .gpus = scan.gpus,
                          .control_files = scan.control_files,
                          .extra_cdi_devices = scan.extra_cdi_devices};
  offer.config.list_strategies = scan.injection.strategies;
  offer.config.imex_channels = scan.imex_channels;
  if (const std::string kinds = config.mig_strategy == "single" ? why_not_uniform(offer.gpus) : "";
      !kinds.empty()) {
    offer.breaks_single_strategy = true;
    offer.notices.push_back(
        {.id = "mig-strategy-unmet",
         .text = fmt::format("no GPU is offered, since the MIG strategy is single and the node has {}. Fix: "
                             "split all GPUs alike, or use the strategy mixed.",
                             kinds)});
    return offer;
  }
  Strings unsplit;
  for (size_t place = 0; place < offer.gpus.size(); ++place) {
    const ScannedGpu& card = offer.gpus[place];
    offer_card(offer, place,
               card.answered && !state.withdrawn.contains(card.address) && !scan.injection.strategies.empty(),
               unsplit);
  }
  if (!unsplit.empty()) {
    offer.notices.push_back({.id = "mig-strategy-unmet",
                             .text = fmt::format("GPUs in MIG mode are not offered, since the MIG strategy "
                                                 "is none ({}). Fix: use the strategy single or mixed.",
                                                 join_some(unsplit)),
                             .is_error = unsplit.size() == offer.gpus.size(),
                             .subjects = unsplit});
  }
  for (Resource& resource : offer.resources) share_resource(resource, offer);
  return offer;
}

}  // namespace gpunode
