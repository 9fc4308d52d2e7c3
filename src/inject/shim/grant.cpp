#include "inject/shim/grant.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "base/format.h"
#include "base/path.h"
#include "inject/extras.h"
#include "inject/mig_minors.h"
#include "inject/shim/listed_gpus.h"
#include "inject/shim/requirements.h"
#include "inject/spec.h"
#include "inject/spec_files.h"

namespace gpunode {
namespace {

template <class T>
using Granted = tl::expected<T, Refusal>;
using Devices = std::vector<const GpuDevice*>;

constexpr size_t kLongestQuote = 120;
// Without persistence mode NVML takes seconds for each GPU. The kubelet waits two minutes.
constexpr std::chrono::seconds kGrantTimeout{45};

tl::unexpected<Refusal> refuse(std::string finding, std::string reason) {
  return tl::unexpected(Refusal{.reason = std::move(reason), .finding = std::move(finding)});
}

tl::unexpected<Refusal> blame_node(std::string reason) {
  return tl::unexpected(Refusal{.reason = std::move(reason), .blames_node = true});
}

struct Sources {
  Tree::List from_specs;
  Strings from_driver;
};

// nvidia.com/gpu needs no spec: without one, the name is looked up in the driver.
Granted<Sources> look_up_cdi_names(const Host& host, const ShimSettings& settings, const Strings& names) {
  const bool any_cdi =
      std::ranges::any_of(names, [](const std::string& name) { return contains(name, "="); });
  const CdiDevices known = any_cdi ? read_cdi_devices(host, settings.cdi_directories) : CdiDevices();
  Sources sources;
  std::set<size_t> files;
  for (const std::string& name : names) {
    const auto [kind, device_name] = cut(name, "=");
    const auto is_of_kind = [&name](const CdiDevice& one) {
      return cut(one.name, "=").first == cut(name, "=").first;
    };
    if (kind == name) {
      sources.from_driver.push_back(name);
    } else if (const CdiDevice* device = known.find(name)) {
      if (files.insert(device->file).second)
        sources.from_specs.push_back(known.files[device->file].document["containerEdits"]);
      sources.from_specs.push_back(device->edits);
    } else if (std::ranges::any_of(known.devices, is_of_kind)) {
      return refuse("cdi-device-name-unknown", "no CDI spec defines " + shorten(name, kLongestQuote));
    } else if (kind == "nvidia.com/gpu" || kind == "runtime.nvidia.com/gpu") {
      sources.from_driver.emplace_back(device_name);
    } else {
      return refuse("cdi-spec-missing", "no CDI spec has the kind " + shorten(kind, kLongestQuote));
    }
  }
  return sources;
}

FixStep ask_for_other_gpus(const Owner& owner) {
  if (owner.is_pod()) {
    return {.text = "Recreate the pod, so that it is given a GPU that exists.",
            .command = fmt::format("kubectl -n {} delete pod {}", shell_word(owner.pod_namespace),
                                   shell_word(owner.pod_name))};
  }
  return {.text = fmt::format("Ask only for GPUs that exist, in {}, and create the container again.",
                              owner.engine == EngineKind::docker
                                  ? "--gpus, in Compose's count or device_ids, or in NVIDIA_VISIBLE_DEVICES"
                                  : "NVIDIA_VISIBLE_DEVICES")};
}

// Docker passes a count of N on as the indexes 0 to N-1.
bool is_a_count(const Strings& ids) {
  size_t next = 0;
  while (next < ids.size() && ids[next] == std::to_string(next)) ++next;
  return next == ids.size();
}

tl::unexpected<Refusal> refuse_unknown_gpu(const Inventory& inventory, const Strings& ids,
                                           const std::string& id, const Owner& owner) {
  Strings indexes;
  bool any_lost = false;  // a lost GPU no longer reports its UUID
  for (const GpuDevice& device : inventory.devices) {
    indexes.push_back(device.index);
    any_lost |= device.uuid.empty() && !device.problem.empty();
  }
  if (indexes.empty()) return blame_node("no GPU can be used");
  const std::string reason =
      is_a_count(ids) && is_a_count(indexes)
          ? fmt::format(
                "the container asks for more GPUs than this node has: it asks for {}, and the node has {}",
                ids.size(), count_of(indexes.size(), "GPU"))
          : fmt::format(
                "the container asks for a GPU that this node does not have: '{}'. The node has {}, numbered "
                "{}",
                shorten(id, kLongestQuote), count_of(indexes.size(), "GPU"), join_some(indexes, 16));
  if (any_lost && id.starts_with("GPU-")) return blame_node(reason);
  return tl::unexpected(
      Refusal{.reason = reason,
              .finding = "device-id-stale",
              .fix = {ask_for_other_gpus(owner)},
              .cli_words = fmt::format("device error: {}: unknown device", shorten(id, kLongestQuote))});
}

Granted<Devices> select_devices(const Inventory& inventory, const Strings& ids, const Owner& owner) {
  Devices chosen;
  for (const GpuDevice& device : inventory.devices) {
    if (has(ids, "all") && device.problem.empty()) chosen.push_back(&device);
  }
  if (has(ids, "all") && chosen.empty()) return blame_node("no GPU can be used");
  for (const std::string& id : ids) {
    if (id == "all") continue;
    const auto found = std::ranges::find_if(inventory.devices,
                                            [&](const GpuDevice& device) { return device.is_called(id); });
    if (found == inventory.devices.end()) return refuse_unknown_gpu(inventory, ids, id, owner);
    if (!found->problem.empty()) return blame_node(fmt::format("GPU {}: {}", found->index, found->problem));
    chosen.push_back(&*found);
  }
  return chosen;
}

// What is not asked for must not keep a container from starting, or hide a file of its own.
void leave_volumes_alone(Inventory& inventory, Capabilities needed, const Strings& volumes) {
  const auto is_in_volume = [&](const std::string& path) {
    return std::ranges::any_of(volumes, [&](const std::string& volume) { return is_under(path, volume); });
  };
  std::erase_if(inventory.parts, [&](const DriverPart& part) {
    return (part.serves & needed) == 0 && (is_in_volume(part.container_path) ||
                                           std::ranges::any_of(part.aliases, is_in_volume, &Link::path));
  });
}

Granted<Tree::List> grant_from_driver(const Host& host, const NodeAccess& node, const ShimSettings& settings,
                                      const GpuRequest& request, const Strings& ids) {
  const Result<Capabilities> asked = wanted_capabilities(request.variables);
  if (!asked && settings.is_legacy) return refuse("", asked.error().message);
  const Capabilities needed = asked.value_or(kCompute | kUtility);
  const Capabilities given = settings.is_legacy ? needed : kAllCapabilities;
  Result<Inventory> inventory = take_inventory(node, needed);
  if (!inventory) return blame_node(inventory.error().message);
  const auto has_problem = [](const GpuDevice& device) { return !device.problem.empty(); };
  if (node.known_driver != nullptr && std::ranges::any_of(inventory->devices, has_problem))
    return blame_node("a device file is missing");  // which NVML creates
  const Granted<Devices> devices = select_devices(*inventory, ids, request.owner);
  if (!devices) return tl::unexpected(devices.error());
  if (has_requirements(settings, request.variables)) {
    if (std::optional<Refusal> unmet = find_unmet_requirement(request.variables, *inventory, *devices))
      return tl::unexpected(std::move(*unmet));
  }
  leave_volumes_alone(*inventory, needed, request.volumes);
  Tree::List edits = {
      driver_edits(*inventory, {.hook_path = hook_path_on(host, node.root), .wanted = given})};
  for (const GpuDevice* device : *devices) edits.push_back(device_edits(device->files, given));
  return edits;
}

// Only NVML knows what requirements are about, and why a request cannot be met.
Granted<Tree::List> grant_quickly(const Host& host, NodeAccess node, const ShimSettings& settings,
                                  const GpuRequest& request, const Strings& ids) {
  const std::optional<DriverState> listed =
      has_requirements(settings, request.variables) ? std::nullopt : read_listed_gpus(host);
  if (listed) {
    node.known_driver = &*listed;
    if (Granted<Tree::List> edits = grant_from_driver(host, node, settings, request, ids)) return edits;
    node.known_driver = nullptr;
  }
  return grant_from_driver(host, node, settings, request, ids);
}

// Any user can make a directory in /tmp, or a link there, so only root's own counts.
void add_mps_directory(const Host& host, const GpuRequest& request, Tree::List& edits) {
  const std::string path = "/tmp/nvidia-mps";
  const auto covers_it = [&](const std::string& volume) { return is_under(path, volume); };
  if (!request.shares_ipc || std::ranges::any_of(request.volumes, covers_it) ||
      host.resolve(path).value_or("") != path)
    return;
  if (const Result<FileInfo> info = host.stat(path); info && info->is_directory() && info->uid == 0)
    edits.emplace_back().at("mounts").push(
        mount_edit({.host_path = path, .container_path = path, .is_socket = true}));
}

// These let a container watch, or change, the MIG instances of every GPU.
void add_mig_capabilities(const Host& host, const GpuRequest& request, Tree::List& edits) {
  const auto asks = [&](const char* name) {
    return request.is_privileged && variable(request.variables, name) == "all";
  };
  if (asks("NVIDIA_MIG_CONFIG_DEVICES")) {
    edits.push_back(device_edits(find_device_files(host, "/", "/dev/nvidia-caps/nvidia-cap*")));
  } else if (asks("NVIDIA_MIG_MONITOR_DEVICES")) {
    const MigMinors minors = read_mig_minors(host);
    if (const auto monitor = minors.find("monitor"); monitor != minors.end())
      edits.push_back(device_edits(find_device_files(host, "/", capability_node(monitor->second))));
  }
}

Granted<Tree> grant_imex_channels(const DeviceFiles& files, const Strings& channels) {
  DeviceFiles chosen;
  for (const std::string& channel : channels) {
    const auto found = std::ranges::find(files, channel, imex_channel_of);
    if (found == files.end())
      return refuse("", fmt::format("the node has no IMEX channel '{}'", shorten(channel, kLongestQuote)));
    chosen.push_back(*found);
  }
  return device_edits(chosen);
}

Granted<void> add_extras(const Host& host, const NodeAccess& node, const GpuRequest& request,
                         Tree::List& edits) {
  for (const Extra& extra : kExtras) {
    if (extra.mode == "imex" && !request.imex_channels.empty()) {
      const Granted<Tree> channels =
          grant_imex_channels(find_extra_files(host, node, extra), request.imex_channels);
      if (!channels) return tl::unexpected(channels.error());
      edits.push_back(*channels);
    } else if (extra.mode != "imex" && variable(request.variables, extra.variable) == "enabled") {
      edits.push_back(extra_edits(host, extra, find_extra_files(host, node, extra)));
    }
  }
  return {};
}

}  // namespace

Granted<Tree::List> grant(const Host& host, const ShimSettings& settings, const GpuRequest& request) {
  // An unreadable config.toml might have forbidden this request.
  if (!settings.problem.empty()) return refuse("runtime-config-invalid", settings.problem);
  const NodeAccess node{.driver_root = settings.driver_root,
                        .limits = DriverLimits::until(Clock::now() + kGrantTimeout)};
  const Granted<Sources> sources = look_up_cdi_names(host, settings, request.devices);
  if (!sources) return tl::unexpected(sources.error());
  Granted<Tree::List> edits = Tree::List();
  if (!sources->from_driver.empty() || request.devices.empty())
    edits = grant_quickly(host, node, settings, request, sources->from_driver);
  if (!edits) return edits;
  add_mps_directory(host, request, *edits);
  add_mig_capabilities(host, request, *edits);
  edits->insert(edits->end(), sources->from_specs.begin(), sources->from_specs.end());
  if (const Granted<void> added = add_extras(host, node, request, *edits); !added)
    return tl::unexpected(added.error());
  return edits;
}

}  // namespace gpunode
