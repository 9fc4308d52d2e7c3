#include "agent/dra/slices.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/version.h"
#include "host/host.h"

namespace gpunode {
namespace {

// The API's limits.
constexpr size_t kMostSliceDevices = 64, kMostCounterSets = 8, kLongestAttribute = 64;

struct ShareNames {
  const char *share, *capacity, *counter;
};
constexpr std::array<ShareNames, 7> kShareNames = {{{"memory", "memory", "memory"},
                                                    {"multiprocessors", "multiprocessors", "multiprocessors"},
                                                    {"engines.copy", "copyEngines", "copy-engines"},
                                                    {"engines.decoder", "decoders", "decoders"},
                                                    {"engines.encoder", "encoders", "encoders"},
                                                    {"engines.jpeg", "jpegEngines", "jpeg-engines"},
                                                    {"engines.ofa", "ofaEngines", "ofa-engines"}}};

// In the form that the API server gives back: 81920 MiB is "80Gi".
Tree quantity_of(uint64_t amount) {
  constexpr std::array kSuffixes = {"", "Ki", "Mi", "Gi", "Ti"};
  size_t power = 0;
  for (; amount != 0 && amount % 1024 == 0 && power + 1 < kSuffixes.size(); ++power) amount /= 1024;
  return Tree::object({{"value", fmt::format("{}{}", amount, kSuffixes.at(power))}});
}

Tree quantities_of(const MigShares& shares, const char* ShareNames::*naming) {
  Tree quantities;
  for (const ShareNames& names : kShareNames) {
    const auto found = shares.find(names.share);
    if (found == shares.end()) continue;
    quantities.append(names.*naming, quantity_of(found->second * (found->first == "memory" ? kMebibyte : 1)));
  }
  return quantities;
}

void add_memory_slices(Tree& quantities, std::string_view prefix, unsigned start, unsigned size) {
  for (unsigned slice = start; slice < start + size; ++slice)
    quantities.append(fmt::format("{}{}", prefix, slice), quantity_of(1));
}

// The API takes three numbers without leading zeros: "580.105.08" is "580.105.8".
std::string semantic_version(std::string_view text) {
  Strings parts;
  for (const std::string_view part : split(text, '.'))
    parts.push_back(std::to_string(to_unsigned(part).value_or(0)));
  parts.resize(3, "0");
  return text.empty() ? "" : join(parts, ".");
}

std::string_view brand_attribute(std::optional<unsigned> brand) {
  // In the order of nvmlBrandType_t.
  const Views names = words(
      "Unknown Quadro Tesla NVS Grid GeForce Titan NvidiaVApps NvidiaVPC NvidiaVCS NvidiaVWS "
      "NvidiaCloudGaming "
      "QuadroRTX NvidiaRTX Nvidia GeForceRTX TitanRTX");
  return names.at(brand && *brand < names.size() ? *brand : 0);
}

std::string_view architecture_attribute(const std::string& compute_capability) {
  // Each with its first compute capability.
  constexpr std::array kArchitectures = {
      std::pair("14.0", "Unknown"), std::pair("13.0", "Rubin"),       std::pair("10.0", "Blackwell"),
      std::pair("9.0", "Hopper"),   std::pair("8.9", "Ada Lovelace"), std::pair("8.0", "Ampere"),
      std::pair("7.5", "Turing"),   std::pair("7.0", "Volta"),        std::pair("6.0", "Pascal"),
      std::pair("5.0", "Maxwell"),  std::pair("3.0", "Kepler")};
  for (const auto& [first, name] : kArchitectures) {
    if (Version(compute_capability) >= Version(first)) return name;
  }
  return "Unknown";
}

// The UUID of the first of the GPUs that NVLink joins to this one; "" if it joins none.
std::string nvlink_group(const std::vector<ScannedGpu>& gpus, const ScannedGpu& gpu) {
  std::vector<const ScannedGpu*> group = {&gpu};
  for (size_t at = 0; at < group.size(); ++at) {
    for (const ScannedGpu& other : gpus) {
      if (std::ranges::count(group, &other) == 0 && nvlinks_between(gpus, *group[at], other) > 0)
        group.push_back(&other);
    }
  }
  return group.size() > 1 ? std::ranges::min(group)->whole.uuid : "";
}

Tree attributes_of(const DraNode& node, const DraDevice& device) {
  const ScannedGpu& gpu = *device.gpu;
  Tree attributes;
  const auto add = [&](const char* name, std::string_view value, const char* type = "string") {
    if (!value.empty()) attributes.append(name, Tree::object({{type, value.substr(0, kLongestAttribute)}}));
  };
  add("type", device.place ? "mig" : "gpu");
  // An instance that comes and goes with its claim must not change the slice.
  if (device.profile == nullptr) add("uuid", device.uuid());
  add("productName", gpu.name);
  add("brand", brand_attribute(gpu.brand));
  add("architecture", architecture_attribute(gpu.compute_capability));
  add("cudaComputeCapability", semantic_version(gpu.compute_capability), "version");
  add("driverVersion", semantic_version(node.driver_version), "version");
  if (node.cuda_version)
    add("cudaDriverVersion", semantic_version(cuda_version_text(*node.cuda_version)), "version");
  // In the order of nvmlDeviceAddressingModeType_t.
  constexpr auto kAddressingModes = std::to_array<std::string_view>({"None", "HMM", "ATS"});
  if (gpu.addressing_mode && *gpu.addressing_mode < kAddressingModes.size())
    add("addressingMode", kAddressingModes.at(*gpu.addressing_mode));
  add("resource.kubernetes.io/pciBusID", gpu.address);
  if (!gpu.pci_route.empty() && gpu.pci_route.front().starts_with("pci"))
    add("resource.kubernetes.io/pcieRoot", gpu.pci_route.front());
  if (gpu.numa_node >= 0)
    attributes.append("resource.kubernetes.io/numaNode", Tree::object({{"int", gpu.numa_node}}));
  if (device.place) {
    add("parentUUID", gpu.whole.uuid);
    add("profile", device.profile != nullptr ? device.profile->name : device.unit->profile);
  } else {
    add("nvlinkGroup", nvlink_group(node.gpus, gpu));
  }
  return attributes;
}

Tree capacity_of(const DraDevice& device) {
  if (device.profile != nullptr) return quantities_of(device.profile->shares, &ShareNames::capacity);
  Tree capacity = quantities_of(device.unit->shares, &ShareNames::capacity);
  if (device.place) {
    add_memory_slices(capacity, "memorySlice", device.place->start, device.place->size);
  } else if (device.gpu->total_bytes) {
    capacity.append("memory", quantity_of(*device.gpu->total_bytes));
  }
  return capacity;
}

std::string counter_set_name(const ScannedGpu& gpu) {
  return fmt::format("gpu-{}-counter-set", gpu.minor_number.value_or(0));
}

// What the GPU's largest profile has, less what the instances that stay have.
Tree counter_set_of(const ScannedGpu& gpu, const DraDevices& devices) {
  MigShares left;
  unsigned slices = 0;
  for (const MigProfile& profile : gpu.mig_profiles) {
    for (const auto& [share, amount] : profile.shares) left[share] = std::max(left[share], amount);
    for (const unsigned start : profile.starts) slices = std::max(slices, start + profile.size);
  }
  std::vector<unsigned> counted;
  for (const DraDevice& device : devices) {
    if (device.gpu != &gpu || device.profile != nullptr || !device.place ||
        std::ranges::count(counted, device.place->start) > 0)
      continue;
    counted.push_back(device.place->start);
    for (const auto& [share, amount] : device.unit->shares) left[share] -= std::min(left[share], amount);
  }
  Tree counters = quantities_of(left, &ShareNames::counter);
  add_memory_slices(counters, "memory-slice-", 0, slices);
  return Tree::object({{"name", counter_set_name(gpu)}, {"counters", counters}});
}

Tree slice_entry(const DraNode& node, const DraDevice& device, const Unfitness& unfitness) {
  Tree entry = Tree::object({{"name", device.name}, {"attributes", attributes_of(node, device)}});
  if (Tree capacity = capacity_of(device); capacity.is_map()) entry.append("capacity", std::move(capacity));
  if (!unfitness.id.empty()) entry.append("taints", taints_for(unfitness.id, !device.gpu->answered));
  if (device.profile == nullptr || !device.place) return entry;
  Tree counters = quantities_of(device.profile->shares, &ShareNames::counter);
  add_memory_slices(counters, "memory-slice-", device.place->start, device.place->size);
  entry.at("consumesCounters")
      .push(Tree::object({{"counterSet", counter_set_name(*device.gpu)}, {"counters", counters}}));
  return entry;
}

void add_in_slices(Tree::List& specs, const char* key, Tree::List items, size_t most) {
  for (size_t at = 0; at < items.size(); ++at) {
    if (at % most == 0) specs.emplace_back();
    specs.back().at(key).push(std::move(items[at]));
  }
}

}  // namespace

Tree taints_for(std::string_view finding_id, bool is_lost) {
  return Tree::List(
      1, Tree::object({{"key", taint_key(is_lost)}, {"value", finding_id}, {"effect", "NoSchedule"}}));
}

SliceContents slice_contents(const DraNode& node, const Strings& made_on_demand,
                             const SliceFeatures& features) {
  SliceContents contents;
  if (!node.can_inject) return contents;
  const CounterLayout layout = features.counters.value_or(CounterLayout::unsupported);
  const DraDevices devices = layout == CounterLayout::unsupported
                                 ? existing_devices(node.gpus)
                                 : possible_devices(node.gpus, made_on_demand);
  Tree::List entries;
  Tree::List counter_sets;
  for (const ScannedGpu& gpu : node.gpus) {
    Tree::List partitions;
    for (const DraDevice& device : devices) {
      if (device.gpu != &gpu || device.is_among(node.held_back)) continue;
      const Unfitness unfitness = unfitness_of(node, device);
      if (!unfitness.id.empty() && features.has_taints != true) continue;
      if (unfitness.id.empty() && device.unit != nullptr) contents.fit_uuids.push_back(device.uuid());
      (device.profile != nullptr ? partitions : entries).push_back(slice_entry(node, device, unfitness));
    }
    if (partitions.empty()) continue;
    add_in_slices(contents.specs, "devices", std::move(partitions), kMostSliceDevices);
    if (layout == CounterLayout::apart) {
      counter_sets.push_back(counter_set_of(gpu, devices));
    } else {
      contents.specs.back().at("sharedCounters").push(counter_set_of(gpu, devices));
    }
  }
  add_in_slices(contents.specs, "devices", std::move(entries), kMostSliceDevices);
  add_in_slices(contents.specs, "sharedCounters", std::move(counter_sets), kMostCounterSets);
  return contents;
}

}  // namespace gpunode
