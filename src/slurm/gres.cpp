#include "slurm/gres.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/coverage.h"
#include "snapshot/snapshot.h"

namespace gpunode {
namespace {

struct GresDevice {
  std::string type, files;
};

// As AutoDetect=nvml spells it, so that slurm.conf fits both.
std::string type_of_model(std::string_view model) {
  std::string type = lower(model);
  std::ranges::replace_if(
      type,
      [](char c) {
        return !contains("abcdefghijklmnopqrstuvwxyz0123456789.+-", {&c, 1});
      },
      '_');
  return type;
}

Result<void> check_all_gpus_are_seen(const Snapshot& snapshot) {
  const std::vector<Gpu>& gpus = snapshot.driver.gpus;
  if (!snapshot.driver.answered() || gpus.empty()) {
    const Gaps gaps = driver_gaps(snapshot);
    return fail(gaps.empty() ? "the driver did not answer" : gaps.front().reason, EIO);
  }
  const auto excluded =
      static_cast<size_t>(std::ranges::count_if(snapshot.driver_proc->gpus, &ProcGpu::excluded));
  if (const size_t bound = snapshot.module->bound_gpus.size(); gpus.size() + excluded < bound)
    return fail(fmt::format("NVML lists {} of the driver's {} GPUs", gpus.size(), bound), EIO);
  for (const Gpu& gpu : gpus) {
    if (gpu.fault || !gpu.minor_number || gpu.name.empty())
      return fail(fmt::format("GPU {} does not answer in full", gpu.index), EIO);
    if (gpu.mig_enabled == true && gpu.mig_instances->empty())
      return fail(fmt::format("GPU {} is in MIG mode and lists no instance", gpu.index), EIO);
    if (snapshot.module->nodes.known() &&
        find_node(*snapshot.module->nodes, device_file_of(gpu.minor_number)) == nullptr)
      return fail(device_file_of(gpu.minor_number) + " does not exist, and slurmd would not start", EIO);
  }
  return {};
}

Result<void> add_devices(const Gpu& gpu, const GresRequest& request, std::vector<GresDevice>& devices) {
  const std::string type = request.type.empty() ? type_of_model(gpu.name) : request.type;
  // Before a MIG profile, AutoDetect keeps the model's name only up to its first "-".
  const std::string mig_type = request.type.empty() ? std::string(cut(type, "-").first) : type;
  if (gpu.mig_instances->empty()) devices.push_back({type, "File=" + device_file_of(gpu.minor_number)});
  for (const MigInstance& instance : *gpu.mig_instances) {
    const std::string of_gpu =
        fmt::format("gpu{}/gi{}", gpu.minor_number.value_or(0), instance.gpu_instance.value_or(UINT32_MAX));
    const auto gpu_file = request.capability_file(of_gpu + "/access");
    const auto compute_file = request.capability_file(
        fmt::format("{}/ci{}/access", of_gpu, instance.compute_instance.value_or(UINT32_MAX)));
    if (!gpu_file || !compute_file)
      return fail(
          fmt::format("MIG instance {}:{} has no files in /dev/nvidia-caps", gpu.index, instance.index), EIO);
    const std::string profile = instance.profile();
    if (profile.empty())
      return fail(fmt::format("NVML gives no profile for MIG instance {}:{}", gpu.index, instance.index),
                  EIO);
    devices.push_back(
        {mig_type + "_" + type_of_model(profile),
         fmt::format("MultipleFiles={},{},{}", device_file_of(gpu.minor_number), *gpu_file, *compute_file)});
  }
  return {};
}

std::string gres_setting(const std::vector<GresDevice>& devices) {
  Strings parts;
  for (const GresDevice& device : devices)
    add_once(parts, fmt::format("gpu:{}:{}", device.type,
                                std::ranges::count(devices, device.type, &GresDevice::type)));
  return "Gres=" + join(parts, ",");
}

}  // namespace

Result<std::string> generate_gres_conf(const Snapshot& snapshot, const GresRequest& request) {
  if (const Result<void> seen = check_all_gpus_are_seen(snapshot); !seen) return fail(seen.error());
  std::vector<const Gpu*> gpus;
  gpus.reserve(snapshot.driver.gpus.size());
  for (const Gpu& gpu : snapshot.driver.gpus) gpus.push_back(&gpu);
  if (!request.type.empty() &&
      std::ranges::any_of(gpus, [&](const Gpu* gpu) { return gpu->name != gpus.front()->name; }))
    return fail("--type names one model, and this node has several");
  // Slurm's manual asks for the files in this order.
  std::ranges::sort(gpus, {}, &Gpu::minor_number);
  std::vector<GresDevice> devices;
  for (const Gpu* gpu : gpus) {
    if (const Result<void> added = add_devices(*gpu, request, devices); !added) return fail(added.error());
  }

  std::string text = fmt::format(
      "# Written by `gpunode slurm gres`. In slurm.conf, this node needs one of:\n#   {}\n#   Gres=gpu:{}\n",
      gres_setting(devices), devices.size());
  if (devices.size() != gpus.size() || !std::ranges::is_sorted(gpus, {}, &Gpu::address))
    text +=
        "# CUDA numbers these devices otherwise than Slurm does, so cgroup.conf needs "
        "ConstrainDevices=yes.\n";
  const std::string start = request.node.empty() ? "" : fmt::format("NodeName={} ", request.node);
  for (const GresDevice& device : devices)
    text += fmt::format("{}Name=gpu Type={} {}\n", start, device.type, device.files);
  return text;
}

}  // namespace gpunode
