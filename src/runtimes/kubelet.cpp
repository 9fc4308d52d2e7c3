#include "runtimes/kubelet.h"

#include <algorithm>

#include "base/base64.h"
#include "base/documents.h"
#include "base/format.h"
#include "runtimes/claims.h"

namespace gpunode {
namespace {

bool is_gpu_resource(std::string_view name) {
  return name.starts_with("nvidia.com/") && (contains(name, "/gpu") || contains(name, "/mig"));
}

// `answer` is the device plugin's reply in protobuf, where strings are stored as they are and can be
// searched.
Delivery delivery_of(std::string_view answer) {
  if (contains(answer, "cdi.k8s.io/") || contains(answer, "/gpu=")) return Delivery::cdi;
  if (contains(answer, "/var/run/nvidia-container-devices")) return Delivery::mounts;
  if (contains(answer, "NVIDIA_VISIBLE_DEVICES")) return Delivery::variable;
  return contains(answer, "/usr/local/nvidia") ? Delivery::direct : Delivery::unknown;
}

Allocation read_allocation(const Tree& entry) {
  // A list before Kubernetes 1.20; since then, lists by NUMA node.
  Allocation allocation{.pod_uid = entry["PodUID"].text(),
                        .container = entry["ContainerName"].text(),
                        .devices = entry["DeviceIDs"].texts(),
                        .delivery = delivery_of(decode_base64(entry["AllocResp"].text()).value_or(""))};
  for (const auto& [numa_node, devices] : entry["DeviceIDs"].members()) {
    for (std::string& device : devices.texts()) allocation.devices.push_back(std::move(device));
  }
  return allocation;
}

Result<Checkpoint> read_plugins_checkpoint(const Host& host) {
  // This directory does not follow the kubelet's --root-dir, except in MicroK8s.
  Checkpoint checkpoint{.path = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"};
  if (const std::string snap = "/var/snap/microk8s/common" + checkpoint.path;
      !host.exists(checkpoint.path) && host.exists(snap)) {
    checkpoint.path = snap;
  }
  const Result<std::string> text = host.read(checkpoint.path, 16 * kMebibyte);
  if (!text) return fail(text.error());
  const Result<Tree> document = parse_json(*text);
  if (!document) return fail(fmt::format("{}: {}", checkpoint.path, document.error().message));
  const Tree& data = (*document)["Data"];
  if (!data.is_map()) return fail(checkpoint.path + ": it has no Data");
  for (const Tree& entry : data["PodDeviceEntries"].items()) {
    if (is_gpu_resource(entry["ResourceName"].text()))
      checkpoint.allocations.push_back(read_allocation(entry));
  }
  for (const auto& [resource, devices] : data["RegisteredDevices"].members()) {
    if (!is_gpu_resource(resource)) continue;
    checkpoint.resources.push_back(resource);
    for (std::string& device : devices.texts()) checkpoint.healthy_devices.push_back(std::move(device));
  }
  return checkpoint;
}

}  // namespace

Result<Checkpoint> read_checkpoint(const Host& host, const Services* services) {
  Result<Checkpoint> checkpoint = read_plugins_checkpoint(host);
  if (!checkpoint && !checkpoint.error().is_absence()) return checkpoint;
  const Result<std::vector<Allocation>> claimed =
      read_claims_of_kubelet(host, find_kubelet_root(host, services));
  if (!claimed) return claimed.error().is_absence() ? checkpoint : fail(claimed.error());
  if (!checkpoint) checkpoint = Checkpoint();
  checkpoint->allocations.insert(checkpoint->allocations.end(), claimed->begin(), claimed->end());
  return checkpoint;
}

Result<DevicePlugin> read_device_plugin(const Host& host, const Services& services) {
  const Process* process = find_service(services, "nvidia-device-plugin");
  if (process == nullptr) return fail("no device plugin runs", ENOENT);
  const Result<Environment> environment = read_environment(host, process->pid);
  if (!environment) return fail(environment.error());
  const Strings arguments = read_arguments(host, process->pid);
  const auto setting = [&](const char* flag, const char* variable) {
    const std::string value = option_value(arguments, {flag});
    return value.empty() ? value_or_empty(*environment, variable) : value;
  };
  DevicePlugin plugin{
      .pid = process->pid,
      .list_strategies = owned(words(setting("--device-list-strategy", "DEVICE_LIST_STRATEGY"), ", ")),
      .driver_root = setting("--nvidia-driver-root", "NVIDIA_DRIVER_ROOT"),
      .passes_device_specs = setting("--pass-device-specs", "PASS_DEVICE_SPECS") == "true" ||
                             has(arguments, "--pass-device-specs")};
  // A configuration file could say otherwise.
  if (plugin.list_strategies.empty() && setting("--config-file", "CONFIG_FILE").empty())
    plugin.list_strategies = {"envvar"};
  return plugin;
}

Result<InotifyUse> count_inotify(const Host& host) {
  const auto limit = to_integer(host.value("/proc/sys/fs/inotify/max_user_instances"));
  if (!limit) return fail("no inotify limit", ENOENT);
  InotifyUse use{.limit = *limit};
  int64_t most = 0;
  for (const int pid : list_pids(host).value_or(std::vector<int>())) {
    const Result<Strings> targets = host.link_targets(proc_path(pid, "fd"));
    if (!targets && targets.error().is_denial()) return fail(targets.error());
    const int64_t count = targets ? std::ranges::count(*targets, "anon_inode:inotify") : 0;
    if (count == 0) continue;
    const Result<Process> process = read_process(host, pid);
    if (!process || process->uid != 0) continue;
    use.used_by_root += count;
    if (count <= most) continue;
    most = count;
    use.top_user = fmt::format("{} (pid {}) has {}", process->name, pid, count);
  }
  return use;
}

}  // namespace gpunode
