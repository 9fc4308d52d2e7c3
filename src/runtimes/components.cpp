#include "runtimes/components.h"

#include <algorithm>
#include <map>

#include "base/path.h"
#include "knowledge/signatures.h"
#include "runtimes/pods.h"

namespace gpunode {
namespace {

// The runtime's records do not mark init containers, so they are known by the names that NVIDIA gives them.
bool is_init_container(std::string_view name) {
  return name.ends_with("-validation") || name.ends_with("-driver-manager") || name.starts_with("init") ||
         name.ends_with("-init");
}

void add_container(const Container& container, Component& component) {
  if (container.is_sandbox) {
    component.since = container.started.value_or(component.since);
    if (component.state == ComponentState::no_sandbox) component.state = ComponentState::waiting;
    return;
  }
  if (component.state == ComponentState::ended) return;
  if (!container.pid) {
    if (container.log_files.empty()) return;
    component.state = ComponentState::ended;
    component.log = container.log_files.front();
  } else if (!is_init_container(container.owner.container_name)) {
    component.state = ComponentState::running;
  } else if (component.state == ComponentState::running) {
    return;
  } else {
    component.state = ComponentState::waiting;
  }
  component.owner.container_name = container.owner.container_name;
}

std::vector<Component> find_component_pods(const Host& host, const std::vector<Container>& containers) {
  std::map<std::string, Component> pods;  // by UID
  for (const std::string& name : host.list(kPodLogs).value_or(Strings())) {
    const Strings parts = owned(split(name, '_'));
    const std::optional<ComponentKind> kind = parts.size() == 3 ? component_kind_of(parts[1]) : std::nullopt;
    if (!kind) continue;
    const std::string directory = join_path(kPodLogs, name);
    // With logs and without a sandbox, the pod has completed or was deleted.
    const auto is_its_sandbox = [&](const Container& one) {
      return one.is_sandbox && one.owner.pod_uid == parts[2];
    };
    if (!host.list(directory).value_or(Strings()).empty() && std::ranges::none_of(containers, is_its_sandbox))
      continue;
    pods[parts[2]] = {.kind = *kind,
                      .state = ComponentState::no_sandbox,
                      .owner = {.pod_namespace = parts[0], .pod_name = parts[1], .pod_uid = parts[2]},
                      .since = host.stat(directory).value_or(FileInfo()).modified,
                      .log = directory};
  }
  for (const Container& container : containers) {
    if (const auto pod = pods.find(container.owner.pod_uid); pod != pods.end())
      add_container(container, pod->second);
  }
  std::vector<Component> components;
  components.reserve(pods.size());
  for (auto& [uid, component] : pods) components.push_back(std::move(component));
  return components;
}

Component find_slurmd(const ContainerSources& sources) {
  Component slurmd{.kind = ComponentKind::slurmd, .since = sources.system->boot_time};
  if (find_service(*sources.services, "slurmd") != nullptr) return slurmd;
  slurmd.state = ComponentState::ended;
  const Host& host = *sources.host;
  for (const char* pattern : {"/var/log/slurmd*.log", "/var/log/slurm*/slurmd*.log"}) {
    for (const std::string& path : host.glob(pattern)) {
      if (!contains(path, "slurmdbd")) slurmd.log = path;
    }
  }
  constexpr size_t kLastLines = 2048;
  const std::string tail = slurmd.log.empty() ? "" : host.read_tail(slurmd.log, kLastLines).value_or("");
  // A job's errors are in the same file, so only the message with which slurmd exited counts.
  for (const std::string_view line : lines(tail)) {
    if (!contains(line, "fatal: ")) continue;
    slurmd.causes.clear();
    for (const SignatureMatch& match : match_signatures(line)) {
      if (match.decisive || match.telling) add_once(slurmd.causes, match.causes.front());
    }
  }
  return slurmd;
}

}  // namespace

std::optional<ComponentKind> component_kind_of(std::string_view pod_name) {
  constexpr auto kNames = std::to_array<std::pair<std::string_view, ComponentKind>>({
      {"validator", ComponentKind::addon},
      {"vfio-manager", ComponentKind::passthrough},
      {"sandbox-device-plugin", ComponentKind::passthrough},
      {"feature-discovery", ComponentKind::addon},
      {"mps-control", ComponentKind::addon},
      {"device-plugin", ComponentKind::device_plugin},
      {"kubelet-plugin", ComponentKind::dra_driver},
      {"driver-daemonset", ComponentKind::driver},
      {"driver-installer", ComponentKind::driver},
      {"nvidia-gpu-driver-", ComponentKind::driver},
      {"container-toolkit", ComponentKind::toolkit},
  });
  const bool is_nvidias = contains(pod_name, "nvidia") || is_gpu_system_pod(pod_name);
  // That one labels all of a node's hardware.
  if (!is_nvidias || contains(pod_name, "node-feature-discovery")) return {};
  for (const auto& [part, kind] : kNames) {
    if (contains(pod_name, part)) return kind;
  }
  return is_gpu_system_pod(pod_name) ? std::optional(ComponentKind::addon) : std::nullopt;
}

std::vector<Component> find_components(const ContainerSources& sources,
                                       const std::vector<Container>& containers, const SlurmConfig& slurm) {
  std::vector<Component> components;
  if (find_kubelet(*sources.services) != nullptr) components = find_component_pods(*sources.host, containers);
  const bool is_installed = find_service(*sources.services, "slurmd") != nullptr ||
                            !find_program(*sources.host, "slurmd").empty() ||
                            sources.host->exists("/opt/slurm/sbin/slurmd");
  if (slurm.configured_gpus > 0 && is_installed) components.push_back(find_slurmd(sources));
  return components;
}

}  // namespace gpunode
