#include "agent/node_status/labels.h"

#include <algorithm>
#include <cctype>

#include "base/format.h"

namespace gpunode {
namespace {

constexpr size_t kLongestLabelValue = 63;

std::string label_value(std::string_view text) {
  std::string kept;
  std::ranges::copy_if(text, std::back_inserter(kept), [](unsigned char letter) {
    return std::isalnum(letter) != 0 || contains("-_. ", std::string(1, static_cast<char>(letter)));
  });
  const std::string joined = join(owned(words(kept)), "-").substr(0, kLongestLabelValue);
  return std::string(trim(joined, "-_."));
}

std::string_view family_of(int64_t major, int64_t minor) {
  switch (major) {
    case 3:
      return "kepler";
    case 5:
      return "maxwell";
    case 6:
      return "pascal";
    case 7:
      return minor < 5 ? "volta" : "turing";
    case 8:
      return minor < 9 ? "ampere" : "ada-lovelace";
    case 9:
      return "hopper";
    case 10:
    case 12:
      return "blackwell";
    case 13:
      return "rubin";
    default:
      return "undefined";
  }
}

class LabelWriter {
 public:
  explicit LabelWriter(const AdvertisedDevices& advertised) : advertised_(&advertised) {}

  void set(std::string_view key, std::string_view value) {
    labels_[fmt::format("nvidia.com/{}", key)] = label_value(value);
  }

  // `key` is "gpu" or "mig-1g.10gb". A GPU in MIG mode has no replicas of its own.
  void describe_resource(const std::string& key, const std::string& product, size_t count,
                         bool has_replicas) {
    const auto resource =
        std::ranges::find(advertised_->resources, "nvidia.com/" + key, &Resource::plain_name);
    const int64_t replicas = !has_replicas                              ? 0
                             : resource != advertised_->resources.end() ? resource->replicas
                                                                        : 1;
    set(key + ".product",
        replicas > 1 && !advertised_->config.renames_shared ? product + " SHARED" : product);
    set(key + ".count", std::to_string(count));
    set(key + ".replicas", std::to_string(replicas));
    set(key + ".sharing-strategy", replicas <= 1                  ? "none"
                                   : advertised_->config.uses_mps ? "mps"
                                                                  : "time-slicing");
  }

  void describe_gpus(const ScannedGpu& gpu) {
    const auto count =
        static_cast<size_t>(std::ranges::count(advertised_->gpus, gpu.name, &ScannedGpu::name));
    describe_resource("gpu", gpu.name, count, gpu.mig_enabled != true);
    if (gpu.total_bytes) set("gpu.memory", std::to_string(*gpu.total_bytes / kMebibyte));
    const auto [major, minor] = cut(gpu.compute_capability, ".");
    set("gpu.compute.major", major);
    set("gpu.compute.minor", minor);
    set("gpu.family", family_of(to_integer(major).value_or(0), to_integer(minor).value_or(0)));
    set("gpu.mode", gpu.pci_class.starts_with("0x0302")   ? "compute"
                    : gpu.pci_class.starts_with("0x0300") ? "graphics"
                                                          : "unknown");
    if (!advertised_->breaks_single_strategy) return;
    describe_resource("gpu", gpu.name + " MIG INVALID", 0, false);
    set("gpu.memory", "0");
    set("gpu.sharing-strategy", "");
  }

  void describe_instances(const Resource& resource) {
    const AdvertisedUnit& first = resource.units.front();
    if (first.unit.profile.empty()) return;
    const std::string key(cut(resource.plain_name, "/").second);
    describe_resource(key,
                      fmt::format("{} MIG {}", advertised_->gpus[first.gpu_index].name, first.unit.profile),
                      resource.units.size(), true);
    for (const auto& [name, amount] : first.unit.shares)
      set(fmt::format("{}.{}", key, name), std::to_string(amount));
  }

  void describe_driver(const NodeScan& scan) {
    const auto [major, rest] = cut(scan.driver_version, ".");
    const auto [minor, revision] = cut(rest, ".");
    for (const std::string stem : {"cuda.driver.", "cuda.driver-version."}) {
      set(stem + "major", major);
      set(stem + "minor", minor);
    }
    set("cuda.driver.rev", revision);
    set("cuda.driver-version.revision", revision);
    set("cuda.driver-version.full", scan.driver_version);
    if (!scan.cuda_version) return;
    const std::string cuda_major = std::to_string(*scan.cuda_version / 1000);
    const std::string cuda_minor = std::to_string(*scan.cuda_version % 1000 / 10);
    for (const std::string stem : {"cuda.runtime.", "cuda.runtime-version."}) {
      set(stem + "major", cuda_major);
      set(stem + "minor", cuda_minor);
    }
    set("cuda.runtime-version.full", cuda_major + "." + cuda_minor);
  }

  NodeLabels take() { return std::move(labels_); }

 private:
  const AdvertisedDevices* advertised_;
  NodeLabels labels_;
};

}  // namespace

NodeLabels labels_of(const NodeScan& scan, const AdvertisedDevices& advertised) {
  const std::vector<ScannedGpu>& gpus = advertised.gpus;
  // On a node with several models, the labels describe the most numerous.
  const auto typical = std::ranges::max_element(gpus, {}, [&](const ScannedGpu& gpu) {
    return std::tuple(!gpu.compute_capability.empty(), std::ranges::count(gpus, gpu.name, &ScannedGpu::name),
                      gpu.mig_enabled != true);
  });
  if (typical == gpus.end() || typical->compute_capability.empty() || scan.driver_version.empty()) return {};
  LabelWriter labels(advertised);
  const auto any = [&](const auto& test) { return std::ranges::any_of(gpus, test) ? "true" : "false"; };
  labels.set("gpu.present", "true");
  labels.set("gpu.machine", scan.machine.empty() ? "unknown" : scan.machine);
  labels.set("mig.capable", any([](const ScannedGpu& gpu) { return gpu.mig_enabled.has_value(); }));
  labels.set("vgpu.present", any(&ScannedGpu::is_virtual));
  labels.set("mps.capable", advertised.config.uses_mps ? "true" : "false");
  if (advertised.config.mig_strategy != MigStrategy::none)
    labels.set("mig.strategy", name_of(advertised.config.mig_strategy));
  Strings cliques;
  for (const ScannedGpu& gpu : gpus) {
    if (!gpu.clique.empty()) add_once(cliques, gpu.clique);
  }
  if (cliques.size() == 1) labels.set("gpu.clique", cliques.front());
  labels.describe_driver(scan);
  labels.describe_gpus(*typical);
  for (const Resource& resource : advertised.resources) labels.describe_instances(resource);
  return labels.take();
}

bool is_removable_label(std::string_view key) {
  constexpr std::string_view kStems =
      "mig- cuda.driver cuda.runtime mig.strategy gpu.clique gpu.memory gpu.multiprocessors gpu.slices. "
      "gpu.engines.";
  const std::string_view name = key.starts_with("nvidia.com/") ? cut(key, "/").second : "";
  return std::ranges::any_of(words(kStems), [&](std::string_view stem) { return name.starts_with(stem); });
}

}  // namespace gpunode
