#include "runtimes/container_list.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/parallel.h"
#include "base/path.h"
#include "runtimes/bundle.h"
#include "runtimes/engine_state.h"
#include "runtimes/pods.h"
#include "runtimes/start_errors.h"

namespace gpunode {
namespace {

class Lister {
 public:
  Lister(const ContainerSources& sources, Gaps& gaps)
      : sources_(sources), host_(sources.host), gaps_(&gaps) {}

  std::vector<Container> list() {
    add_containerd_bundles();
    add_conmon_bundles();
    for (const Engine& engine : *sources_.engines) {
      if (engine.kind == EngineKind::docker) add_docker(engine);
    }
    add_enroot();
    return std::move(containers_);
  }

 private:
  void add_gap(const Error& error) {
    if (!error.is_absence()) gaps_->push_back({.area = "containers", .reason = error.message});
  }

  Strings names_in(const std::string& directory) {
    Result<Strings> names = host_->list(directory);
    if (!names) add_gap(names.error());
    return std::move(names).value_or(Strings());
  }

  [[nodiscard]] bool is_recent(const std::string& path) const {
    return host_->stat(path).value_or(FileInfo()).modified + kRecentSeconds >= sources_.system->now;
  }

  void add(Container container) {
    by_id_[container.owner.container_id] = containers_.size();
    containers_.push_back(std::move(container));
  }

  void add_bundles(const std::vector<Bundle>& bundles) {
    std::vector<Result<Container>> read(bundles.size());
    in_parallel(bundles.size(), [&](size_t first, size_t last) {
      for (size_t at = first; at < last; ++at)
        read[at] = read_bundle(*host_, bundles[at], sources_.system->boot_time);
    });
    for (Result<Container>& container : read) {
      if (!container) add_gap(container.error());
      if (!container || by_id_.contains(container->owner.container_id)) continue;
      if (container->pid || (container->owner.is_pod() ? !container->is_sandbox : sources_.include_ended))
        add(std::move(*container));
    }
  }

  void add_containerd_bundles() {
    Strings states;
    for (const Engine& engine : *sources_.engines) {
      if (engine.kind == EngineKind::containerd) states.push_back(engine.config.state_folder);
    }
    std::vector<Bundle> bundles;
    for (const std::string& tasks : containerd_task_directories(states)) {
      for (const std::string& space : names_in(tasks)) {
        for (const std::string& id : names_in(join_path(tasks, space))) {
          const std::string directory = join_path(join_path(tasks, space), id);
          bundles.push_back({.directory = directory, .id = id, .pid_file = directory + "/init.pid"});
        }
      }
    }
    add_bundles(bundles);
  }

  void add_conmon_bundles() {
    std::vector<Bundle> watched;
    for (const Process& process : *sources_.services) {
      if (process.name != "conmon" || process.inner_pid) continue;
      if (std::optional<Bundle> bundle = bundle_of_conmon(*host_, process.pid))
        watched.push_back(std::move(*bundle));
    }
    add_bundles(watched);
    names_in("/run/containers/storage");  // so that a denial is reported
    std::vector<Bundle> stored;
    for (const std::string& storage : storage_directories(*host_)) {
      for (const std::string& id : names_in(storage)) {
        if (by_id_.contains(id) || !is_container_id(id)) continue;
        if (std::optional<Bundle> bundle = bundle_in_storage(*host_, storage, id))
          stored.push_back(std::move(*bundle));
      }
    }
    add_bundles(stored);
  }

  void add_docker(const Engine& engine) {
    const std::string& data = engine.config.data_folder;
    for (const std::string& id : names_in(data + "/containers")) {
      const auto known = by_id_.find(id);
      Container unseen{.owner = {.container_id = id}};
      Container& container = known != by_id_.end() ? containers_[known->second] : unseen;
      const Result<bool> failing = add_docker_details(*host_, data, sources_.system->boot_time, container);
      if (!failing) add_gap(failing.error());
      container.rootless |= engine.flavour == Flavour::rootless;
      if (!failing || known != by_id_.end()) continue;
      const bool failed_recently =
          *failing && is_recent(join_path(data, "containers/" + id + "/config.v2.json"));
      if (container.pid || (!container.owner.is_pod() && (failed_recently || sources_.include_ended)))
        add(std::move(unseen));
    }
  }

  // Enroot keeps no records: its containers are Slurm tasks with a root of their own.
  void add_enroot() {
    const Services& services = *sources_.services;
    const bool slurm =
        find_service(services, "slurmd") != nullptr || find_service(services, "slurmstepd") != nullptr;
    if (!slurm && any_daemon_runs(*sources_.engines) && !host_->exists("/etc/enroot")) return;
    const FileInfo node_root = host_->stat("/").value_or(FileInfo());
    std::set<std::pair<std::string, uint64_t>> seen;
    for (const int pid : list_pids(*host_).value_or(std::vector<int>())) {
      if (!contains(host_->value(proc_path(pid, "cgroup")), "/step_")) continue;
      const Result<Process> process = read_process(*host_, pid);
      if (!process || process->name == "slurmstepd") continue;
      const Result<FileInfo> root =
          host_->root_of(pid).and_then([](const Host& own) { return own.stat("/"); });
      if (!root) add_gap(root.error());
      Owner owner = parse_cgroup(process->cgroup).owner;
      if (!root || root->same_file(node_root) || owner.slurm_job.empty() ||
          !seen.emplace(owner.slurm_job, root->inode).second)
        continue;
      owner.engine = EngineKind::enroot;
      Container container{.owner = owner,
                          .pid = pid,
                          .started = process->started(sources_.system->boot_time),
                          .source = proc_path(pid, "environ"),
                          .environment = keep_allowed(read_environment(*host_, pid).value_or(Environment()))};
      container.wants_gpu =
          !(container.variable("SLURM_JOB_GPUS") + container.variable("SLURM_STEP_GPUS")).empty();
      containers_.push_back(std::move(container));
    }
  }

  ContainerSources sources_;
  const Host* host_;
  Gaps* gaps_;
  std::vector<Container> containers_;
  std::map<std::string, size_t> by_id_;
};

// Every CUDA image sets NVIDIA_VISIBLE_DEVICES=all, which is no request unless an NVIDIA handler or hook acts
// on it.
void read_request(Container& container) {
  const Strings visible = container.visible_devices();
  for (const std::string& device : visible) {
    if (contains(device, "nvidia.com/")) add_once(container.cdi_devices, device);
  }
  const bool names_uuids = std::ranges::any_of(
      visible, [](const std::string& id) { return id.starts_with("GPU-") || id.starts_with("MIG-"); });
  if (!container.cdi_devices.empty() || names_uuids || container.delivery == Delivery::mounts)
    container.wants_gpu = true;
  if (container.owner.is_pod() || container.owner.engine == EngineKind::enroot || visible.empty()) return;
  container.wants_gpu |=
      !has(visible, "all") || container.has_legacy_hook || is_nvidia_binary(container.handler.value_or(""));
}

}  // namespace

std::vector<Container> list_containers(const ContainerSources& sources, Gaps& gaps) {
  std::vector<Container> containers = Lister(sources, gaps).list();
  complete_pods(sources, containers);
  add_start_errors(sources, containers);
  for (Container& container : containers) {
    read_request(container);
    container.injection_failed =
        std::ranges::any_of(std::array{"nvidia-container", "nvidia-cdi-hook", "nvidia-ctk", "CDI device"},
                            [&](const char* name) { return contains(container.start_error, name); });
  }
  return containers;
}

}  // namespace gpunode
