#include "diagnose/node_kind.h"

#include <algorithm>

namespace gpunode {
namespace {

DriverManager driver_manager_of(const Snapshot& snapshot) {
  const System& system = *snapshot.system;
  const DriverFiles& files = *snapshot.driver_files;
  const DriverLayout layout = files.layout;
  if (system.wsl) return DriverManager::windows;
  if (system.tegra) return DriverManager::jetpack;
  if (system.system_container) return DriverManager::guests_host;
  if (layout == DriverLayout::gke || system.distribution == "cos") return DriverManager::cluster_installer;
  // Until its pod has installed a driver, only the pod or the toolkit's setting shows the Operator.
  const Component* driver_pod = find_component(snapshot, ComponentKind::driver);
  if (layout == DriverLayout::gpu_operator || (!files.found() && snapshot.toolkit->root == kOperatorRoot))
    return DriverManager::gpu_operator;
  if (!files.found() && driver_pod != nullptr)
    return contains(driver_pod->owner.pod_name, "installer") ? DriverManager::cluster_installer
                                                             : DriverManager::gpu_operator;
  if (layout == DriverLayout::nixos || system.distribution == "nixos") return DriverManager::nixos;
  if (layout == DriverLayout::talos || system.distribution == "talos") return DriverManager::talos;
  if (!system.cloud_image.empty()) return DriverManager::cloud_image;
  return layout == DriverLayout::runfile ? DriverManager::runfile : DriverManager::packages;
}

}  // namespace

const Component* find_component(const Snapshot& snapshot, ComponentKind kind) {
  const Component* found = nullptr;
  for (const Component& component : *snapshot.components) {
    if (component.kind != kind) continue;
    if (component.state == ComponentState::running) return &component;
    if (found == nullptr) found = &component;
  }
  return found;
}

bool component_runs(const Snapshot& snapshot, ComponentKind kind) {
  if (kind == ComponentKind::device_plugin && running_device_plugin(snapshot) != nullptr) return true;
  if (kind == ComponentKind::dra_driver && running_dra_driver(snapshot) != nullptr) return true;
  const Component* component = find_component(snapshot, kind);
  return component != nullptr && component->state == ComponentState::running;
}

const Process* running_device_plugin(const Snapshot& snapshot) {
  const bool agent_is_none = snapshot.agent.known() && snapshot.agent->mode != "plugin";
  for (const Process& process : *snapshot.services) {
    if (is_device_plugin(process) && !(agent_is_none && is_named(process, kAgentProcess))) return &process;
  }
  return nullptr;
}

const Process* running_dra_driver(const Snapshot& snapshot) {
  const Process* nvidias = find_service(*snapshot.services, kNvidiaDraProcess);
  if (nvidias != nullptr && snapshot.dra_socket->exists) return nvidias;
  return snapshot.agent->mode == "dra" ? find_service(*snapshot.services, kAgentProcess) : nullptr;
}

bool uses_dra(const Snapshot& snapshot) {
  return find_component(snapshot, ComponentKind::dra_driver) != nullptr ||
         running_dra_driver(snapshot) != nullptr || snapshot.agent->mode == "dra" ||
         std::ranges::any_of(snapshot.checkpoint->allocations, &Allocation::is_of_claim);
}

NodeKind kind_of_node(const Snapshot& snapshot) {
  const System& system = *snapshot.system;
  const bool has_launcher =
      snapshot.launchers->enroot || snapshot.launchers->apptainer || !snapshot.launchers->lxc_guests.empty();
  return {
      .driver_manager = driver_manager_of(snapshot),
      .nested = system.system_container,
      .rootless = system.user_namespace ||
                  std::ranges::count(*snapshot.engines, Flavour::rootless, &Engine::flavour) > 0 ||
                  std::ranges::any_of(*snapshot.containers,
                                      [](const ExaminedContainer& one) { return one.container.rootless; }),
      .workstation = snapshot.engines.known() && snapshot.engines->empty() && snapshot.slurm.is_absent() &&
                     !has_launcher && !system.container_root && find_kubelet(*snapshot.services) == nullptr};
}

}  // namespace gpunode
