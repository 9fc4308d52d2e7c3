#include "checks/container/routes.h"

#include <algorithm>
#include <tuple>

#include "base/format.h"
#include "base/version.h"
#include "runtimes/cdi_schema.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

// Under NVIDIA's hook, "all" gives a container no MIG instance, so a node that has any names each device.
Strings ids_of_all_gpus(const Snapshot& node) {
  Strings ids;
  bool has_mig = false;
  for (const Gpu* gpu : gpus_for_containers(node)) {
    for (const MigInstance& instance : *gpu->mig_instances) ids.push_back(instance.uuid);
    if (gpu->mig_instances->empty()) ids.push_back(gpu->uuid);
    has_mig |= !gpu->mig_instances->empty();
  }
  return has_mig ? ids : Strings{"all"};
}

// A spec that cannot be parsed has no kind, and was most likely meant for the GPUs.
bool has_gpu_spec(const Snapshot& node) {
  return std::ranges::any_of(*node.cdi_specs, [](const CdiSpec& spec) {
    return spec.kind == kGpuKind || (spec.kind.empty() && !spec.error.empty());
  });
}

ContainerRoute cdi_route(const Snapshot& node, const Engine& engine) {
  Strings names;
  for (const CdiSpec& spec : *node.cdi_specs) {
    if (spec.kind != kGpuKind) continue;
    for (const std::string& device : spec.devices) add_once(names, device);
  }
  if (names.empty() || has(names, "all")) names = {"all"};
  ContainerRoute route{.name = fmt::format("{}-cdi", engine.kind), .uses_cdi = true};
  for (const std::string& name : names) route.flags.push_back(fmt::format("--device={}={}", kGpuKind, name));
  return route;
}

ContainerRoute handler_route(const Snapshot& node, const Engine& engine, std::string flag) {
  ContainerRoute route{.name = fmt::format("{}-handler", engine.kind), .flags = {std::move(flag)}};
  if (node.toolkit->accepts_variable) {
    route.flags.push_back("--env=NVIDIA_VISIBLE_DEVICES=" + join(ids_of_all_gpus(node), ","));
  } else if (node.toolkit->accepts_mounts) {
    for (const std::string& id : ids_of_all_gpus(node))
      route.flags.push_back(
          bind_mount_flag(engine.kind, "/dev/null", "/var/run/nvidia-container-devices/" + id));
  } else {
    route.untried = CheckStatus::skipped;
    route.remark = node.toolkit->config_path + " lets no unprivileged container ask the handler for a GPU";
  }
  return route;
}

std::vector<ContainerRoute> docker_routes(const Snapshot& node, const Engine& engine) {
  const Strings ids = ids_of_all_gpus(node);
  std::vector<ContainerRoute> routes = {
      {.name = "docker-gpus",
       .flags = {has(ids, "all") ? "--gpus=all" : fmt::format(R"(--gpus="device={}")", join(ids, ","))}}};
  if (const Handler* handler = engine.config.nvidia_handler())
    routes.push_back(handler_route(node, engine, "--runtime=" + handler->name));
  const bool has_cdi = engine.config.cdi.value_or(false) && has_gpu_spec(node);
  if (has_cdi) routes.push_back(cdi_route(node, engine));
  if (has_cdi && !engine.has_gpus_hook && Version(engine.version) < Version("29.2")) {
    routes.front().untried = CheckStatus::skipped;
    routes.front().remark = "this Docker is set up for CDI, and has no hook for --gpus";
  }
  return routes;
}

CheckStatus status_if_untried(const Engine& engine) {
  return engine.serves_kubernetes ? CheckStatus::unknown : CheckStatus::skipped;
}

std::vector<ContainerRoute> containerd_routes(const Snapshot& node, const Engine& engine) {
  std::vector<ContainerRoute> routes;
  if (const Handler* handler = engine.config.nvidia_handler()) {
    routes.push_back(handler_route(node, engine, "--runc-binary=" + handler->binary));
    if (!routes.back().untried) {
      routes.back().remark = fmt::format(
          "ctr runs the handler's program without the CRI, so this does not show that containerd has loaded "
          "the handler '{}', or that pods use it",
          handler->name);
    }
  }
  if (acts_on_cdi(engine) && has_gpu_spec(node)) {
    ContainerRoute& route = routes.emplace_back(cdi_route(node, engine));
    route.remark = "ctr applies the CDI spec itself, so this does not show that containerd does so for pods";
    if (Version(engine.version).first() < 2) {
      route.untried = status_if_untried(engine);
      route.remark = "ctr takes CDI devices only from containerd 2.0 on, so only a pod can prove this route";
    }
  }
  return routes;
}

std::vector<ContainerRoute> routes_of_engine(const Snapshot& node, const Engine& engine) {
  const auto none = [&](CheckStatus status, std::string why) -> std::vector<ContainerRoute> {
    return {{.name = std::string(name_of(engine.kind)), .remark = std::move(why), .untried = status}};
  };
  if (engine.kind == EngineKind::podman) return {cdi_route(node, engine)};
  if (!engine.pid) return none(CheckStatus::skipped, "its daemon is not running");
  if (engine.kind == EngineKind::docker) return docker_routes(node, engine);
  if (engine.kind != EngineKind::containerd)
    return none(status_if_untried(engine), "it starts only pods, so only a pod can prove it");
  const std::vector<ContainerRoute> routes = containerd_routes(node, engine);
  return routes.empty()
             ? none(status_if_untried(engine), "it has no nvidia handler, and uses no CDI spec for GPUs")
             : routes;
}

// Docker may run a containerd beside the kubelet's, and a user a Docker beside root's.
auto importance_of(const Engine& engine) {
  return std::tuple(engine.pid.has_value(), engine.serves_kubernetes, engine.flavour != Flavour::rootless,
                    engine.config.nvidia_handler() != nullptr);
}

}  // namespace

std::vector<RuntimeRoutes> find_container_routes(const Snapshot& node, std::string_view only_runtime) {
  std::vector<RuntimeRoutes> found;
  for (const EngineKind kind :
       {EngineKind::docker, EngineKind::podman, EngineKind::containerd, EngineKind::crio}) {
    if (!only_runtime.empty() && only_runtime != name_of(kind)) continue;
    const Engine* best = nullptr;
    for (const Engine& engine : *node.engines) {
      if (engine.kind == kind && (best == nullptr || importance_of(*best) < importance_of(engine)))
        best = &engine;
    }
    if (best != nullptr) found.push_back({.engine = best, .routes = routes_of_engine(node, *best)});
  }
  return found;
}

std::vector<const Gpu*> gpus_for_containers(const Snapshot& node) {
  std::vector<const Gpu*> gpus;
  for (const Gpu& gpu : node.driver.gpus) {
    const bool has_no_instance = gpu.mig_enabled == true && gpu.mig_instances->empty();
    if (!gpu.fault && !has_no_instance) gpus.push_back(&gpu);
  }
  return gpus;
}

Strings devices_for_containers(const Snapshot& node) {
  if (node.system->wsl) return {"/dev/dxg"};
  Strings devices;
  for (const Gpu* gpu : gpus_for_containers(node)) {
    if (gpu->minor_number) devices.push_back(device_file_of(gpu->minor_number));
  }
  if (!devices.empty()) devices.emplace_back("/dev/nvidiactl");
  // Not every platform has it. Where it is missing by mistake, CUDA fails in the container.
  if (find_node(node.driver_files->nodes, "/dev/nvidia-uvm") != nullptr)
    devices.emplace_back("/dev/nvidia-uvm");
  return devices;
}

std::string bind_mount_flag(EngineKind kind, std::string_view source, std::string_view target) {
  return fmt::format("--mount=type=bind,src={},dst={},{}", source, target,
                     kind == EngineKind::containerd ? "options=rbind:ro" : "readonly");
}

}  // namespace gpunode
