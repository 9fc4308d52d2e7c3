#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "runtimes/claims.h"
#include "runtimes/container_list.h"
#include "runtimes/gpu_route.h"
#include "runtimes/prepared_claims.h"
#include "snapshot/examine.h"
#include "snapshot/fabric_log.h"
#include "snapshot/jobs.h"

namespace gpunode {
namespace {

Fabric read_fabric(const Host& host, const System& system, const Packages& packages) {
  Fabric fabric{.nvlsm_installed = packages.contains("nvlsm") || host.exists("/opt/nvidia/nvlsm/sbin/nvlsm")};
  for (const auto& [name, version] : packages) {
    const bool is_manager =
        name.starts_with("nvidia-fabricmanager") || name.starts_with("nvidia-fabric-manager");
    if (is_manager && !contains(name, "-dev") && is_driver_version(version)) fabric.manager_version = version;
  }
  for (const std::string& path :
       {std::string("/var/log/fabricmanager.log"), join_path(kOperatorRoot, "var/log/fabricmanager.log")}) {
    const std::string tail = host.read_tail(path, 65536).value_or("");
    parse_fabric_log(tail, path, fabric);
    find_fabric_errors(tail, path, system, fabric);
  }
  return fabric;
}

DriverRoots check_driver_roots(const Host& host, const JobRequest& request, const DevicePlugin& plugin,
                               Toolkit& toolkit) {
  DriverRoots roots{.requested = request.driver_root.empty() ? "" : clean_path(request.driver_root)};
  Strings directories = {toolkit.root};
  if (host.exists(kOperatorRoot)) add_once(directories, std::string(kOperatorRoot));
  if (!plugin.driver_root.empty()) add_once(directories, clean_path(plugin.driver_root));
  if (!roots.requested.empty()) add_once(directories, roots.requested);
  for (const std::string& directory : directories) {
    const DriverFiles files = find_driver(host, request.module_version, directory);
    if (!files.found() && !files.denied) roots.empty.push_back(directory);
  }
  toolkit.root_has_driver = !has(roots.empty, toolkit.root);
  return roots;
}

// Records which engine the kubelet uses, and when each last started a container with an NVIDIA handler.
void record_engine_use(std::vector<Engine>& engines, const std::vector<Container>& containers,
                       const Services& services) {
  for (Engine& engine : engines) {
    for (const Container& container : containers) {
      if (container.owner.engine != engine.kind || !container.pid) continue;
      engine.serves_kubernetes |=
          container.owner.is_pod() && container.source.starts_with(engine.config.state_folder);
      if (is_nvidia_binary(container.handler.value_or(""))) {
        engine.nvidia_handler_last_used = std::max(engine.nvidia_handler_last_used, container.started);
      }
    }
    engine.serves_kubernetes |= engine.kind == EngineKind::containerd && engine.flavour != Flavour::plain;
  }
  if (find_kubelet(services) == nullptr || std::ranges::any_of(engines, &Engine::serves_kubernetes)) return;
  const Engine* likely = likely_engine_for_pods(engines);
  for (Engine& engine : engines) engine.serves_kubernetes = &engine == likely;
}

Strings cdi_directories_of(const std::vector<Engine>& engines, const Toolkit& toolkit) {
  Strings directories = toolkit.cdi_folders;
  for (const Engine& engine : engines)
    directories.insert(directories.end(), engine.config.cdi_folders.begin(), engine.config.cdi_folders.end());
  return directories;
}

// A pod whose claims are not prepared has no files under its name, so it cannot be found.
std::string hint_at_claims(const Host& host, const Checkpoint& checkpoint, const DraSocket& socket) {
  Strings unprepared;
  for (const Allocation& allocation : checkpoint.allocations) {
    if (allocation.awaits_driver()) add_once(unprepared, printable(allocation.claim));
  }
  if (!unprepared.empty())
    return fmt::format(". It may be waiting for a claim that is not prepared: {}", join_some(unprepared));
  // A DRA driver has run here if it has a directory.
  const bool had_driver =
      host.exists(fmt::format("{}/plugins/{}", parent_of(parent_of(socket.path)), kDraDriver));
  return socket.exists || !had_driver
             ? ""
             : fmt::format(". If it has a claim, it cannot start: no DRA driver is registered at {}",
                           socket.path);
}

}  // namespace

void serve_runtimes_job(const Host& host, const JobRequest& request) {
  const System& system = request.system;
  const Services& services = *request.services;
  Gaps gaps;
  const Packages packages = read_packages(host);
  send_section(&Snapshot::fabric, read_fabric(host, system, packages));
  std::vector<Engine> engines = find_engines(host, services, packages, system.boot_time);
  Toolkit toolkit = read_toolkit(host, engines, packages);
  const Fact plugin(read_device_plugin(host, services));
  send_section(&Snapshot::device_plugin, plugin);
  send_section(&Snapshot::driver_roots, check_driver_roots(host, request, *plugin, toolkit));
  send_section(&Snapshot::toolkit, toolkit);
  send_section(&Snapshot::cdi_specs, read_cdi_specs(host, cdi_directories_of(engines, toolkit), gaps));
  const Fact slurm(read_slurm_config(host, services, system.hostname));
  send_section(&Snapshot::slurm, slurm);
  send_section(&Snapshot::launchers, Fact(read_launchers(host, system)));
  const Fact checkpoint(read_checkpoint(host, &services));
  send_section(&Snapshot::checkpoint, checkpoint);
  send_section(&Snapshot::agent, Fact(read_agent_record(host, system.boot_id)));
  send_section(&Snapshot::mps, Fact(read_mps_records(host)));
  const DraSocket dra_socket = find_dra_socket(host, find_kubelet_root(host, &services));
  send_section(&Snapshot::dra_socket, Fact<DraSocket>(dra_socket));

  Target target = request.target;
  const ContainerSources sources{.host = &host,
                                 .system = &system,
                                 .services = &services,
                                 .engines = &engines,
                                 .checkpoint = &*checkpoint,
                                 .include_ended = target.is_named(),
                                 .named_pod = target.pod};
  const std::vector<Container> containers = list_containers(sources, gaps);
  // A component would seem to be down if its process or its container were merely hidden.
  if (request.services.known() && std::ranges::count(gaps, "containers", &Gap::area) == 0)
    send_section(&Snapshot::components, find_components(sources, containers, *slurm));
  record_engine_use(engines, containers, services);
  send_section(&Snapshot::engines, engines);
  send_section(&Snapshot::containers, examine_containers(host, system, containers,
                                                         is_inside_container(system, engines), target, gaps));
  if (target.not_found && !target.pod.empty() && checkpoint.known())
    target.problem += hint_at_claims(host, *checkpoint, dra_socket);
  send_section(&Snapshot::target, target);
  send_section(&Snapshot::gaps, gaps);
  // Counting inotify instances is slow, and is useful only when the device plugin cannot start.
  const bool plugin_is_down = find_kubelet(services) != nullptr && find_device_plugin(services) == nullptr;
  send_section(&Snapshot::inotify, plugin_is_down ? Fact(count_inotify(host)) : Fact<InotifyUse>::absent());
}

}  // namespace gpunode
