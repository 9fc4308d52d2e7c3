#include "inject/spec.h"

#include <fcntl.h>

#include <algorithm>

#include "base/file.h"
#include "base/format.h"
#include "base/path.h"
#include "host/write.h"
#include "inject/extras.h"
#include "runtimes/engine.h"

namespace gpunode {
namespace {

// An engine drops a whole file whose version is newer than it knows.
std::string_view lowest_version(std::string_view cdi_class, const Tree& devices, const Tree& common) {
  if (contains(cdi_class, ".")) return "0.6.0";
  const auto has_host_path = [](const Tree& edits) {
    return std::ranges::any_of(edits["deviceNodes"].items(),
                               [](const Tree& node) { return node["hostPath"].is_text(); });
  };
  const auto is_newer = [&](const Tree& device) {
    return to_unsigned(device["name"].text().substr(0, 1)) || has_host_path(device["containerEdits"]);
  };
  return has_host_path(common) || std::ranges::any_of(devices.items(), is_newer) ? "0.5.0" : "0.3.0";
}

Tree assemble(const SpecChoices& choices, std::string_view own_class, Tree devices, Tree common) {
  const std::string_view cdi_class = choices.cdi_class.empty() ? own_class : choices.cdi_class;
  Tree spec = Tree::object({{"cdiVersion", lowest_version(cdi_class, devices, common)},
                            {"kind", fmt::format("{}/{}", choices.vendor, cdi_class)}});
  spec.append("devices", std::move(devices));
  if (common.is_map()) spec.append("containerEdits", std::move(common));
  return spec;
}

Tree device_entry(std::string_view name, const Tree& edits) {
  return Tree::object({{"name", name}, {"containerEdits", edits}});
}

std::string name_of(const GpuDevice& device, std::string_view naming) {
  if (naming == "uuid") return device.uuid;
  if (naming == "index" || device.index.empty()) return device.index;
  return (contains(device.index, ":") ? "mig" : "gpu") + device.index;
}

Error why_not_usable(const Inventory& inventory, const std::string& id) {
  Strings indexes;
  bool any_nameless = false;
  for (const GpuDevice& device : inventory.devices) {
    if ((device.index == id || device.uuid == id) && !device.is_split)
      return {.code = EIO, .message = fmt::format("GPU {}: {}", device.index, device.problem)};
    if (!device.is_split) indexes.push_back(device.index);
    any_nameless |= device.uuid.empty() && !device.problem.empty();
  }
  // A lost GPU no longer reports its UUID.
  return {
      .code = any_nameless && id.starts_with("GPU-") ? EIO : kNoSuchDeviceId,
      .message = fmt::format("no usable GPU is called '{}'; the node has {}", id, join_some(indexes, 16))};
}

Result<std::vector<GpuDevice>> chosen_devices(const Inventory& inventory, const Strings& only) {
  std::vector<GpuDevice> devices = inventory.devices;
  std::erase_if(devices, [](const GpuDevice& device) { return device.is_split || !device.problem.empty(); });
  if (devices.empty()) {
    return fail(inventory.warnings.empty() ? "NVML lists no GPU"
                                           : "no GPU can be used: " + join(inventory.warnings, "; "));
  }
  if (only.empty() || has(only, "all")) return devices;
  for (const std::string& id : only) {
    const auto is_it = [&](const GpuDevice& device) { return device.index == id || device.uuid == id; };
    if (std::ranges::none_of(devices, is_it)) return fail(why_not_usable(inventory, id));
  }
  std::erase_if(devices, [&](const GpuDevice& one) { return !has(only, one.index) && !has(only, one.uuid); });
  return devices;
}

Result<Spec> extra_spec(const Host& host, const NodeAccess& node, const Extra& extra,
                        const SpecChoices& choices) {
  const DeviceFiles files = find_extra_files(host, node, extra);
  if (files.empty()) return fail(fmt::format("no device matches {}", extra.device_patterns));
  Tree devices;
  for (const DeviceFile& file : files) {
    if (!imex_channel_of(file).empty())
      devices.push(device_entry(imex_channel_of(file), device_edits({file})));
  }
  devices.push(device_entry("all", extra_edits(host, extra, files)));
  return Spec{.document = assemble(choices, extra.cdi_class, std::move(devices), {})};
}

}  // namespace

std::string own_path() {
  const std::string path = read_link_at(AT_FDCWD, "/proc/self/exe", "").value_or("/usr/bin/gpunode");
  // The kernel adds this suffix once an upgrade has replaced the running program.
  return std::string(cut(path, " (deleted)").first);
}

std::string hook_path_on(const Host& host, const std::string& root) {
  std::string own = own_path();
  // To compare it with `own`, the root must be absolute and free of links, however the user wrote it.
  const std::string real_root = host.open_directory("/")
                                    .and_then([&](const UniqueFd& directory) {
                                      return read_link_at(AT_FDCWD, descriptor_path(directory), root);
                                    })
                                    .value_or(root);
  if (real_root == "/" || host.exists(own)) return own;
  if (is_under(own, real_root)) return clean_path(std::string_view(own).substr(real_root.size()));
  const std::string installed = find_program(host, "gpunode");
  return installed.empty() ? own : installed;
}

Result<Tree> gpu_spec(const Inventory& inventory, const SpecChoices& choices) {
  const Result<std::vector<GpuDevice>> chosen = chosen_devices(inventory, choices.only_devices);
  if (!chosen) return fail(chosen.error());
  Tree devices;
  Strings names = {""};
  for (const std::string& naming : choices.naming) {
    for (const GpuDevice& device : *chosen) {
      if (has(names, name_of(device, naming))) continue;
      names.push_back(name_of(device, naming));
      devices.push(device_entry(names.back(), device_edits(device.files)));
    }
  }
  DeviceFiles all;
  for (const GpuDevice& device : *chosen) {
    std::ranges::copy_if(device.files, std::back_inserter(all),
                         [&](const DeviceFile& file) { return std::ranges::count(all, file) == 0; });
  }
  devices.push(device_entry("all", device_edits(all)));
  Tree common = driver_edits(inventory, choices.edits);
  // This keeps a shim that runs later from adding the GPUs that the image's own variable asks for.
  common.append("env", Strings{"NVIDIA_VISIBLE_DEVICES=void"});
  return assemble(choices, "gpu", std::move(devices), std::move(common));
}

Result<Spec> generate_spec(const NodeAccess& node, SpecChoices choices) {
  const Result<Host> host = Host::open(node.root);
  if (!host) return fail(host.error());
  if (const auto* extra = std::ranges::find(kExtras, choices.mode, &Extra::mode); extra != kExtras.end())
    return extra_spec(*host, node, *extra, choices);
  if (choices.edits.hook_path.empty()) choices.edits.hook_path = hook_path_on(*host, node.root);
  Result<Inventory> inventory = take_inventory(node);
  if (!inventory) return fail(inventory.error());
  return gpu_spec(*inventory, choices).map([&](Tree document) {
    return Spec{.document = std::move(document), .warnings = std::move(inventory->warnings)};
  });
}

}  // namespace gpunode
