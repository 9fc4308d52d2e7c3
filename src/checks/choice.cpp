#include "checks/choice.h"

#include <algorithm>

#include "base/format.h"
#include "diagnose/usage.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

// nvidia-smi writes eight digits of domain in capitals, and lspci leaves a domain of 0 out.
bool is_address_of(std::string_view name, const Gpu& gpu) {
  const Views given = split(name, ':');
  const Views own = split(gpu.address, ':');
  if (own.size() != 3 || given.size() < 2 || given.size() > 3) return false;
  return to_unsigned(given.size() == 3 ? given[0] : "0", 16) == to_unsigned(own[0], 16) &&
         lower(given[given.size() - 2]) == own[1] && lower(given.back()) == own[2];
}

// A job's or a container's device cgroup leaves some drivers listing a GPU that they may not open.
bool is_hidden(const Gpu& gpu) {
  return gpu.fault &&
         (gpu.fault->is_error(nvml::kNoPermission) || gpu.fault->is_error(nvml::kOperatingSystem));
}

void add_chosen(const NodeView& view, const Gpu& gpu, std::string_view name, std::vector<ChosenGpu>& chosen) {
  TestedGpu tested{.index = gpu.index, .uuid = gpu.uuid, .address = gpu.address, .model = gpu.name};
  const std::vector<GpuSlot>& slots = view.node_info.slots;
  if (tested.address.empty() && slots.size() == view.snapshot.driver.gpus.size())
    tested.address = slots.at(gpu.index).address;
  if (const auto slot = std::ranges::find(slots, tested.address, &GpuSlot::address); slot != slots.end()) {
    tested.slot_width = slot->width;
    tested.numa_node = slot->numa_node;
  }
  const auto add = [&](const MigInstance* instance) {
    if (std::ranges::none_of(
            chosen, [&](const ChosenGpu& one) { return one.gpu == &gpu && one.instance == instance; }))
      chosen.push_back({tested, &gpu, instance});
  };
  if (gpu.mig_instances->empty()) add(nullptr);
  for (const MigInstance& instance : *gpu.mig_instances) {
    if (name.starts_with("MIG-") && name != instance.uuid) continue;
    tested.uuid = instance.uuid;
    tested.model = instance.name;
    tested.gpu_instance = instance.gpu_instance.value_or(0);
    add(&instance);
  }
}

Result<std::vector<ChosenGpu>> choose_named(const Strings& names, const NodeView& view) {
  const std::vector<Gpu>& gpus = view.snapshot.driver.gpus;
  std::vector<ChosenGpu> chosen;
  for (const std::string& name : names) {
    const auto named = [&](const Gpu& gpu) { return means_gpu(name, gpu); };
    if (std::ranges::count_if(gpus, named) > 1) return fail(fmt::format("'{}' fits several GPUs", name));
    auto found = std::ranges::find_if(gpus, named);
    // One that does not answer cannot say that the name is its own.
    if (found == gpus.end() && !to_unsigned(name))
      found = std::ranges::find_if(gpus, [](const Gpu& gpu) { return gpu.fault && gpu.uuid.empty(); });
    if (found == gpus.end())
      return fail(fmt::format("no GPU is called '{}'; `gpunode gpus` lists the {} here", name, gpus.size()));
    add_chosen(view, *found, name, chosen);
  }
  return chosen;
}

// As CUDA reads it: the list ends at the first entry that names no GPU.
std::vector<ChosenGpu> choose_visible(std::string_view list, const std::vector<const Gpu*>& open,
                                      const NodeView& view) {
  std::vector<ChosenGpu> chosen;
  for (const std::string_view entry : split(list, ',')) {
    const std::string_view name = trim(entry);
    auto found = std::ranges::find_if(open, [&](const Gpu* gpu) { return means_gpu(name, *gpu); });
    if (const std::optional<uint64_t> place = to_unsigned(name))
      found = open.begin() + static_cast<ptrdiff_t>(std::min<uint64_t>(*place, open.size()));
    if (found == open.end()) break;
    add_chosen(view, **found, name, chosen);
  }
  return chosen;
}

std::vector<ChosenGpu> choose_own(const CheckRequest& request, const NodeView& view) {
  std::vector<const Gpu*> open;
  for (const Gpu& gpu : view.snapshot.driver.gpus) {
    if (!is_hidden(gpu)) open.push_back(&gpu);
  }
  if (request.visible_devices) return choose_visible(*request.visible_devices, open, view);
  for (const RunningJob& job : *view.node_info.jobs) {
    if (!is_own_job(request, job) || !job.gpus) continue;
    std::erase_if(open, [&](const Gpu* gpu) {
      return std::ranges::none_of(*job.gpus, [&](const std::string& name) { return means_gpu(name, *gpu); });
    });
  }
  std::vector<ChosenGpu> chosen;
  for (const Gpu* gpu : open) add_chosen(view, *gpu, "", chosen);
  return chosen;
}

}  // namespace

bool means_gpu(std::string_view name, const Gpu& gpu) {
  if (name.starts_with("/dev/")) return name.starts_with("/dev/nvidia") && names_gpu(name.substr(5), gpu);
  return contains(name, ":") ? is_address_of(name, gpu) : names_gpu(name, gpu);
}

bool is_own_job(const CheckRequest& request, const RunningJob& job) {
  return job.runs_gpunode || job.id == request.own_slurm_job;
}

Result<std::vector<ChosenGpu>> choose_gpus(const CheckRequest& request, const NodeView& view) {
  return (request.gpus.empty() ? choose_own(request, view) : choose_named(request.gpus, view))
      .map([](std::vector<ChosenGpu> chosen) {
        std::ranges::stable_sort(chosen, {}, [](const ChosenGpu& one) { return one.tested.index; });
        return chosen;
      });
}

std::optional<CheckResult> find_unlisted(const CheckRequest& request, const NodeView& view) {
  const CheckNodeInfo& info = view.node_info;
  const bool means_all = request.gpus.empty() && !request.visible_devices &&
                         !view.snapshot.system->confined && !info.driver_excludes_gpus;
  const size_t listed = view.snapshot.driver.gpus.size();
  if (!means_all || info.slots.size() <= listed) return std::nullopt;
  return CheckResult{.test = request.tests.empty() ? "cuda" : request.tests.front(),
                     .reason = fmt::format(
                         "the bus has {}, and the driver lists only {}; `gpunode doctor` looks for the cause",
                         count_of(info.slots.size(), "GPU"), listed)};
}

std::optional<CheckResult> find_obstacle(const ChosenGpu& chosen, const std::string& test) {
  const Gpu& gpu = *chosen.gpu;
  CheckResult result{.test = test, .gpus = {chosen.tested.as_checked()}};
  if (is_hidden(gpu)) {
    result.reason = "this process may not use it";
  } else if (gpu.fault && gpu.fault->kind == FaultKind::unfinished) {
    result.reason = describe(*gpu.fault);
  } else if (gpu.fault) {
    const DriverFault& fault = *gpu.fault;
    result.driver_was_silent = fault.is_silence();
    result.status = CheckStatus::failed;
    result.reason =
        fault.kind == FaultKind::error
            ? fmt::format("{} returned {}", fault.call, fault.code)
            : fmt::format("{}: {} did not return ({})", name_of(fault.kind), fault.call, fault.detail);
  } else if (gpu.mig_enabled == true && chosen.instance == nullptr) {
    result.reason =
        gpu.mig_instances.known() ? "MIG is on, and it has no instance" : gpu.mig_instances.reason();
  } else if (chosen.tested.uuid.empty()) {
    result.reason = "NVML did not give its UUID";
  } else if (to_unsigned(cut(gpu.compute_capability, ".").first).value_or(6) < 6) {
    result.reason =
        fmt::format("the tests need compute capability 6.0, and it has {}", gpu.compute_capability);
  } else {
    return std::nullopt;
  }
  return result;
}

}  // namespace gpunode
