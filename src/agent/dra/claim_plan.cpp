#include "agent/dra/claim_plan.h"

#include <algorithm>
#include <ranges>

#include "agent/device_plugin/plugin_names.h"
#include "agent/dra/claim_parameters.h"
#include "base/format.h"

namespace gpunode {
namespace {

struct ConfigEntry {
  std::string place;  // for an error
  Strings requests;   // none stands for each device of the fitting type
  ClaimParameters parameters;
  std::vector<size_t> devices;  // of the claim, for which it won
};

bool is_own_result(const Tree& result, const std::string& node_name) {
  return result["driver"].text() == kDraDriver && result["pool"].text() == node_name;
}

// The weakest first: a claim beats its class, and a later entry an earlier one.
Result<std::vector<ConfigEntry>> read_config_entries(const Tree& config) {
  std::vector<ConfigEntry> entries;
  for (const auto& [source, owner] :
       {std::pair("FromClass", "the DeviceClass"), std::pair("FromClaim", "the claim")}) {
    int number = 0;
    for (const Tree& entry : config.items()) {
      if (entry["source"].text() != source) continue;
      const std::string place = fmt::format("config {} of {}", ++number, owner);
      if (entry["opaque"]["driver"].text() != kDraDriver) continue;
      const Result<ClaimParameters> parameters = parse_claim_parameters(entry["opaque"]["parameters"]);
      if (!parameters) return fail(fmt::format("{}: {}", place, parameters.error().message));
      entries.push_back({.place = place, .requests = entry["requests"].texts(), .parameters = *parameters});
    }
  }
  return entries;
}

Result<void> choose_config_entry(std::vector<ConfigEntry>& entries, const std::string& request, bool is_mig,
                                 size_t device) {
  for (ConfigEntry& entry : std::views::reverse(entries)) {
    // "gpu" also names "gpu/large", one of its alternatives.
    const bool is_named = has(entry.requests, request) || has(entry.requests, cut(request, "/").first);
    const bool fits = entry.parameters.is_for_mig == is_mig;
    if (is_named && !fits)
      return fail(fmt::format("{}: the request {} got a {}, so the kind must be {}", entry.place, request,
                              is_mig ? "MIG instance" : "whole GPU",
                              is_mig ? "MigDeviceConfig" : "GpuConfig"));
    if (!fits || (!is_named && !entry.requests.empty())) continue;
    entry.devices.push_back(device);
    break;
  }
  return {};
}

Result<void> apply_config_entry(const ConfigEntry& entry, const std::string& daemon, PreparedClaim& claim) {
  const ClaimParameters& parameters = entry.parameters;
  std::map<std::string, int64_t> unused = parameters.device_memory_mib;
  for (size_t at = 0; at < entry.devices.size(); ++at) {
    ClaimedDevice& device = claim.devices[entry.devices[at]];
    device.time_slice = parameters.time_slice;
    if (!parameters.uses_mps) continue;
    ClaimedMps mps{.daemon = daemon,
                   .thread_percentage = parameters.thread_percentage,
                   .memory_mib = parameters.memory_mib};
    for (const std::string& key : {std::to_string(at), device.uuid}) {
      if (const auto limit = unused.extract(key)) mps.memory_mib = limit.mapped();
    }
    device.mps = mps;
  }
  if (entry.devices.empty() || unused.empty()) return {};
  return fail(
      fmt::format("{}: defaultPerDevicePinnedMemoryLimit names '{}', which is neither the UUID nor the "
                  "index of one of its {}",
                  entry.place, shorten(unused.begin()->first, 80), count_of(entry.devices.size(), "device")));
}

bool tolerates_unfitness(const Tree& result, const Unfitness& unfitness, bool is_lost) {
  const std::string key = taint_key(is_lost);
  return std::ranges::any_of(result["tolerations"].items(), [&](const Tree& one) {
    return (one["key"].text().empty() || one["key"].text() == key) && one["effect"].text() != "NoExecute" &&
           (one["operator"].text() == "Exists" || one["value"].text() == unfitness.id);
  });
}

}  // namespace

bool is_allocated_on(const Tree& status, const std::string& node_name) {
  return std::ranges::any_of(status["allocation"]["devices"]["results"].items(),
                             [&](const Tree& result) { return is_own_result(result, node_name); });
}

Result<PreparedClaim> plan_claim(PreparedClaim claim, const Tree& status, const std::string& node_name,
                                 const DraNode& node, const DraDevices& devices) {
  if (!is_allocated_on(status, node_name)) return fail("it has been given no GPU of this node");
  const Tree& allocated = status["allocation"]["devices"];
  Result<std::vector<ConfigEntry>> entries = read_config_entries(allocated["config"]);
  if (!entries) return fail(entries.error());
  for (const Tree& result : allocated["results"].items()) {
    if (!is_own_result(result, node_name)) continue;
    ClaimedDevice claimed{.request = result["request"].text(),
                          .name = result["device"].text(),
                          .has_admin_access = result["adminAccess"].boolean() == true};
    const DraDevice* device = find_device(devices, claimed.name);
    if (device == nullptr)
      return fail(
          fmt::format("the node has no working device {}; see its GPUProblem condition", claimed.name));
    if (claimed.has_admin_access && device->unit == nullptr) continue;  // there is nothing to look at
    const Unfitness unfitness = unfitness_of(node, *device);
    if (!unfitness.id.empty() && !claimed.has_admin_access &&
        !tolerates_unfitness(result, unfitness, !device->gpu->answered))
      return fail(fmt::format("{} is unfit ({}): {}", claimed.name, unfitness.id, unfitness.text));
    locate(claimed, *device);
    if (!claimed.has_admin_access) {
      claimed.is_made_on_demand = device->profile != nullptr;
      const Result<void> chosen =
          choose_config_entry(*entries, claimed.request, device->place.has_value(), claim.devices.size());
      if (!chosen) return fail(chosen.error());
    }
    claim.devices.push_back(std::move(claimed));
  }
  for (size_t at = 0; at < entries->size(); ++at) {
    const Result<void> applied =
        apply_config_entry((*entries)[at], fmt::format("{}-{}", claim.uid, at), claim);
    if (!applied) return fail(applied.error());
  }
  for (const Tree& user : status["reservedFor"].items()) {
    if (user["resource"].text() == "pods") claim.pods[user["uid"].text()] = user["name"].text();
  }
  return claim;
}

void locate(ClaimedDevice& claimed, const DraDevice& device) {
  claimed.uuid = device.uuid();
  claimed.gpu_uuid = device.gpu->whole.uuid;
  claimed.address = device.gpu->address;
}

Strings made_on_demand(const PreparedClaims& claims) {
  Strings names;
  for (const PreparedClaim& claim : claims) {
    for (const ClaimedDevice& device : claim.devices) {
      if (device.is_made_on_demand) names.push_back(device.name);
    }
  }
  return names;
}

Strings cdi_names_of(const ClaimedDevice& device) {
  Strings names = {fmt::format("{}/gpu={}", kPluginVendor, device.name)};
  if (device.mps) names.push_back(fmt::format("{}={}", kClaimCdiKind, device.mps->daemon));
  return names;
}

}  // namespace gpunode
