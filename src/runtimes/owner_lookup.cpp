#include "runtimes/owner_lookup.h"

#include "base/path.h"
#include "runtimes/bundle.h"
#include "runtimes/engine_configs.h"

namespace gpunode {
namespace {

// Finds the bundle through the process's shim or conmon, which works wherever the engine keeps its state.
std::optional<Bundle> bundle_of_monitor(const Host& host, const std::string& id, const Process& process) {
  constexpr int kMostAncestors = 32;
  Result<Process> ancestor = process;
  for (int step = 0; step < kMostAncestors && ancestor && ancestor->parent > 1; ++step) {
    ancestor = read_process(host, ancestor->parent);
    if (ancestor && ancestor->name == "conmon") return bundle_of_conmon(host, ancestor->pid);
    if (!ancestor || !ancestor->name.starts_with("containerd-shim")) continue;
    // A pod's containers share their sandbox's shim, whose working directory is the sandbox's bundle.
    const std::string own = host.link_target(proc_path(ancestor->pid, "cwd")).value_or("");
    const std::string directory = id.empty() ? own : join_path(parent_of(own), id);
    return Bundle{
        .directory = directory, .id = std::string(base_name(directory)), .pid_file = directory + "/init.pid"};
  }
  return std::nullopt;
}

}  // namespace

OwnerLookup::OwnerLookup(const Host& host)
    : host_(&host),
      storage_directories_(storage_directories(host)),
      docker_data_(read_docker_config(host, "/etc/docker/daemon.json", {}).data_folder) {
  for (const std::string& tasks : containerd_task_directories()) {
    for (std::string& directory : host.glob(tasks + "/*")) task_directories_.push_back(std::move(directory));
  }
}

std::optional<Container> OwnerLookup::from_engine(const std::string& id, const Process& process) {
  std::optional<Bundle> bundle;
  if (!id.empty()) {
    for (const std::string& tasks : task_directories_) {
      const std::string directory = join_path(tasks, id);
      if (!bundle && host_->exists(directory)) bundle = Bundle{.directory = directory, .id = id};
    }
    for (const std::string& storage : storage_directories_) {
      if (!bundle) bundle = bundle_in_storage(*host_, storage, id);
    }
  }
  if (!bundle) bundle = bundle_of_monitor(*host_, id, process);
  if (bundle && !id.empty() && bundle->id != id) bundle.reset();
  Result<Container> container = bundle ? read_bundle(*host_, *bundle, 0) : fail("no bundle");
  if (container && container->owner.engine != EngineKind::docker) return *container;
  Container docker = container.value_or(Container{.owner = {.container_id = id}});
  for (const std::string& data : {docker_data_, std::string("/var/snap/docker/common/var-lib-docker")}) {
    if (add_docker_details(*host_, data, 0, docker)) return docker;
  }
  return container ? std::optional(docker) : std::nullopt;
}

// Reads the names from /var/log/containers/POD_NAMESPACE_CONTAINER-ID.log, which any user may list.
std::optional<Container> OwnerLookup::from_log_names(const std::string& id) {
  if (!log_names_) log_names_ = host_->list("/var/log/containers").value_or(Strings());
  const std::string ending = "-" + id + ".log";
  for (const std::string& name : *log_names_) {
    if (!name.ends_with(ending)) continue;
    const Strings parts = owned(split(std::string_view(name).substr(0, name.size() - ending.size()), '_'));
    if (parts.size() == 3)
      return Container{.owner = {.container_id = id,
                                 .container_name = parts[2],
                                 .pod_namespace = parts[1],
                                 .pod_name = parts[0]}};
  }
  return std::nullopt;
}

// Reads the job id from slurmstepd's title, "slurmstepd: [3385.0]". The task's environment is not used, since
// its user can forge it.
std::string OwnerLookup::job_of_sluid(const Process& process) const {
  const std::string step =
      process.cgroup.substr(0, process.cgroup.find('/', process.cgroup.find("/step_") + 1));
  const std::string listed = host_->read("/sys/fs/cgroup" + step + "/slurm/cgroup.procs").value_or("");
  std::vector<int> candidates;
  for (const std::string_view pid : words(listed))
    candidates.push_back(static_cast<int>(to_integer(pid).value_or(0)));
  constexpr size_t kMostCandidates = 64;
  for (Result<Process> above = process; above && above->parent > 1 && candidates.size() < kMostCandidates;) {
    candidates.push_back(above->parent);
    above = read_process(*host_, above->parent);
  }
  for (const int pid : candidates) {
    const std::string title = join(read_arguments(*host_, pid), " ");
    const std::string_view job = cut(cut(title, "slurmstepd: [").second, ".").first;
    if (!to_unsigned(job)) continue;
    const Result<Process> daemon = read_process(*host_, pid);
    if (daemon && daemon->uid == 0) return std::string(job);
  }
  return {};
}

Container OwnerLookup::find(const Process& process) {
  CgroupNames names = parse_cgroup(process.cgroup);
  if (names.slurm_job_is_sluid) {
    if (std::string job = job_of_sluid(process); !job.empty()) names.owner.slurm_job = std::move(job);
  }
  std::optional<Container> found;
  for (const std::string& id : names.container_ids) {
    if (!known_.contains(id)) {
      known_[id] = from_engine(id, process);
      if (!known_[id]) known_[id] = from_log_names(id);
    }
    if (found = known_[id]; found) break;
  }
  // `ctr run` names its cgroup after the container, and rootless Podman may have none.
  if (!found && process.inner_pid) found = from_engine("", process);
  if (!found) return {.owner = names.owner};
  Owner& owner = found->owner;
  if (owner.engine == EngineKind::unknown) owner.engine = names.owner.engine;
  if (owner.pod_uid.empty()) owner.pod_uid = names.owner.pod_uid;
  owner.slurm_job = names.owner.slurm_job;
  owner.slurm_step = names.owner.slurm_step;
  return *found;
}

}  // namespace gpunode
