#include "runtimes/bundle.h"

#include <algorithm>
#include <climits>
#include <ctime>

#include "base/documents.h"
#include "base/format.h"
#include "base/path.h"
#include "host/device_nodes.h"
#include "runtimes/engine.h"

namespace gpunode {
namespace {

constexpr size_t kMaxDocumentSize = 8 * kMebibyte;

Result<Tree> read_document(const Host& host, const std::string& path) {
  const Result<std::string> text = host.read(path, kMaxDocumentSize);
  if (!text) return fail(text.error());
  Result<Tree> document = parse_json(*text);
  if (!document) return fail(fmt::format("{}: {}", path, document.error().message));
  return document;
}

std::string first_of(const Tree& map, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (!map[key].text().empty()) return map[key].text();
  }
  return {};
}

// containerd's and CRI-O's annotations, and cri-dockerd's labels.
void read_pod_names(const Tree& annotations, Container& container) {
  Owner& owner = container.owner;
  const std::string pod = first_of(annotations, {"io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name"});
  if (pod.empty()) return;
  owner.pod_name = pod;
  owner.pod_namespace =
      first_of(annotations, {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace"});
  owner.pod_uid = first_of(annotations, {"io.kubernetes.cri.sandbox-uid", "io.kubernetes.pod.uid"});
  owner.container_name =
      first_of(annotations, {"io.kubernetes.cri.container-name", "io.kubernetes.container.name"});
  container.is_sandbox =
      first_of(annotations, {"io.kubernetes.cri.container-type", "io.kubernetes.cri-o.ContainerType",
                             "io.kubernetes.docker.type"})
          .ends_with("sandbox");
}

bool is_host_run(const std::string& source, const std::string& target) {
  const auto is_run = [](const std::string& path) {
    return path.starts_with('/') && has({"/run", "/var/run"}, clean_path(path));
  };
  return is_run(source) && is_run(target);
}

void read_devices(const Tree& spec, Container& container) {
  const auto is_gpu = [](const Tree& path) {
    return DeviceNode{.path = path.text()}.is_gpu() || path.text() == "/dev/dxg";
  };
  bool mounts_driver = false;
  for (const Tree& device : spec["linux"]["devices"].items()) {
    if (is_gpu(device["path"])) container.granted_gpu_nodes.push_back(device["path"].text());
  }
  container.devices_in_spec = !container.granted_gpu_nodes.empty();
  for (const Tree& mount : spec["mounts"].items()) {
    const std::string& target = mount["destination"].text();
    container.devices_in_spec |= is_gpu(mount["destination"]);  // rootless engines bind device nodes
    container.mounts_host_run |= is_host_run(mount["source"].text(), target);
    mounts_driver |= base_name(target).starts_with("libcuda.so.");
    if (target.starts_with("/var/run/nvidia-container-devices/")) container.delivery = Delivery::mounts;
  }
  for (const auto& [stage, hooks] : spec["hooks"].members()) {
    for (const Tree& hook : hooks.items()) {
      const std::string_view name = base_name(hook["path"].text());
      container.has_legacy_hook |=
          name == "nvidia-container-runtime-hook" || name == "nvidia-container-toolkit";
    }
  }
  for (const auto& [key, value] : spec["annotations"].members()) {
    if (!key.starts_with("cdi.k8s.io/")) continue;
    for (const std::string_view name : words(value.text(), ", ")) {
      if (contains(name, "nvidia.com/")) add_once(container.cdi_devices, std::string(name));
    }
  }
  container.privileged = has(spec["process"]["capabilities"]["bounding"].texts(), "CAP_SYS_ADMIN");
  // A privileged container gets every device, so its devices do not show that it wants a GPU.
  container.wants_gpu =
      (container.devices_in_spec && !container.privileged) || (mounts_driver && !container.owner.is_pod());
  if (container.privileged && !mounts_driver) container.granted_gpu_nodes.clear();
}

std::optional<std::string> read_handler(const Host& host, const Bundle& bundle, const Tree& annotations,
                                        Container& container) {
  if (!bundle.runtime.empty()) return bundle.runtime;
  if (const Result<std::string> runtime = host.read(bundle.directory + "/runtime")) {
    container.source = bundle.directory + "/runtime";
    return std::string(trim(*runtime));
  }
  if (const Result<Tree> options = read_document(host, bundle.directory + "/options.json"))
    return (*options)["binary_name"].text();
  // An empty name means the default when the container was created, which is no longer known.
  const std::string& name = annotations["io.kubernetes.cri-o.RuntimeHandler"].text();
  return name.empty() ? std::nullopt : std::optional(name);
}

std::string podman_name(const Host& host, const Bundle& bundle) {
  if (!bundle.name.empty()) return bundle.name;
  const std::string storage = replace_all(parent_of(parent_of(bundle.directory)), "/run/containers/storage/",
                                          "/var/lib/containers/storage/");
  for (const char* index : {"/containers.json", "/volatile-containers.json"}) {
    const Tree entries = read_document(host, storage + index).value_or(Tree());
    for (const Tree& entry : entries.items()) {
      if (entry["id"].text() == bundle.id && !entry["names"].texts().empty())
        return entry["names"].texts().front();
    }
  }
  return {};
}

EngineKind engine_of(const Bundle& bundle, const Tree& annotations) {
  if (!bundle.directory.ends_with("/userdata"))
    return base_name(parent_of(bundle.directory)) == "moby" ? EngineKind::docker : EngineKind::containerd;
  return annotations["io.kubernetes.pod.name"].is_text() &&
                 annotations["io.container.manager"].text() != "libpod"
             ? EngineKind::crio
             : EngineKind::podman;
}

std::optional<int64_t> parse_utc_time(const std::string& text) {
  tm parts{};
  return ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts) != nullptr ? std::optional(::timegm(&parts))
                                                                          : std::nullopt;
}

void read_docker_request(const Tree& settings, Container& container) {
  container.privileged |= settings["Privileged"].boolean().value_or(false);
  if (!container.handler && settings["Runtime"].is_text()) container.handler = settings["Runtime"].text();
  bool has_rdma = container.privileged;
  const auto note_path = [&](std::string_view path) {
    has_rdma |= trim(path, "/") == "dev" || path.starts_with("/dev/infiniband");
  };
  for (const Tree& device : settings["Devices"].items()) note_path(device["PathOnHost"].text());
  for (const Tree& mount : settings["Mounts"].items()) note_path(mount["Source"].text());
  for (const std::string& bind : settings["Binds"].texts()) {
    const auto [source, rest] = cut(bind, ":");
    note_path(source);
    container.mounts_host_run |= is_host_run(std::string(source), std::string(cut(rest, ":").first));
  }
  if (settings.is_map()) container.has_rdma_devices = has_rdma;
  for (const Tree& request : settings["DeviceRequests"].items()) {
    const bool by_cdi = request["Driver"].text() == "cdi";
    for (const std::string& id : request["DeviceIDs"].texts()) {
      if (!by_cdi || contains(id, "nvidia.com/"))
        add_once(by_cdi ? container.cdi_devices : container.allocated, id);
    }
    if (by_cdi || request["Driver"].text() == "amd") continue;
    container.wants_gpu = true;
    container.has_legacy_hook = true;
  }
}

void attach_process(const Host& host, int64_t pid, int64_t boot_time, Container& container) {
  if (pid <= 0 || pid > INT_MAX) return;
  const Result<Process> process = read_process(host, static_cast<int>(pid));
  if (!process) return;
  // A PID file outlives its process, and the PID may have been reused. So the process's cgroup must name the
  // container, or, where there are no cgroups (rootless Podman), its parent's arguments must.
  const std::string& id = container.owner.container_id;
  if (!contains(process->cgroup, id) && !contains(join(read_arguments(host, process->parent)), id)) return;
  container.pid = process->pid;
  container.started = process->started(boot_time);
  if (container.owner.is_pod() && container.owner.pod_uid.empty())
    container.owner.pod_uid = parse_cgroup(process->cgroup).owner.pod_uid;
}

}  // namespace

Strings containerd_task_directories(const Strings& more_state_directories) {
  Strings states = more_state_directories;
  states.insert(states.end(), {"/run/containerd", "/run/k3s/containerd", "/run/k0s/containerd",
                               "/var/snap/microk8s/common/run/containerd", "/run/docker/containerd/daemon"});
  Strings directories;
  for (const std::string& state : states) {
    add_once(directories, join_path(state.starts_with("/var/run/") ? state.substr(4) : state,
                                    "io.containerd.runtime.v2.task"));
  }
  return directories;
}

Strings storage_directories(const Host& host) {
  Strings directories;
  for (const char* pattern :
       {"/run/containers/storage/*-containers", "/run/user/*/containers/*-containers"}) {
    for (std::string& directory : host.glob(pattern)) directories.push_back(std::move(directory));
  }
  return directories;
}

std::optional<Bundle> bundle_of_conmon(const Host& host, int pid) {
  const Strings arguments = read_arguments(host, pid);
  const Bundle bundle{.directory = option_value(arguments, {"-b", "--bundle"}),
                      .id = option_value(arguments, {"-c", "--cid"}),
                      .pid_file = option_value(arguments, {"-p", "--container-pidfile"}),
                      .name = option_value(arguments, {"-n", "--name"}),
                      .runtime = option_value(arguments, {"-r", "--runtime"})};
  const bool of_an_exec = has(arguments, "-e") || has(arguments, "--exec");
  return bundle.directory.empty() || !is_container_id(bundle.id) || of_an_exec ? std::nullopt
                                                                               : std::optional(bundle);
}

std::optional<Bundle> bundle_in_storage(const Host& host, const std::string& storage, const std::string& id) {
  const std::string running = fmt::format("{}/{}/userdata", storage, id);
  // Podman keeps the configuration with the images, and only the PID under /run.
  const std::string below =
      fmt::format("containers/storage/{}/{}/userdata/config.json", base_name(storage), id);
  Strings configs = host.glob(running + "/config.json");
  if (configs.empty() && !host.exists(running)) return std::nullopt;
  if (configs.empty())
    configs = host.glob((storage.starts_with("/run/user/") ? "/home/*/.local/share/" : "/var/lib/") + below);
  if (configs.empty()) return std::nullopt;
  return Bundle{.directory = parent_of(configs.front()), .id = id, .pid_file = running + "/pidfile"};
}

Result<Container> read_bundle(const Host& host, const Bundle& bundle, int64_t boot_time) {
  Container container{.owner = {.container_id = bundle.id}, .source = bundle.directory + "/config.json"};
  const Result<Tree> spec = read_document(host, container.source);
  if (!spec) return fail(spec.error());
  const Tree& annotations = (*spec)["annotations"];
  container.owner.engine = engine_of(bundle, annotations);
  if (container.owner.engine == EngineKind::podman) {
    container.owner.container_name = podman_name(host, bundle);
  } else {
    container.owner.container_name =
        is_container_id(bundle.id) ? annotations["nerdctl/name"].text() : bundle.id;
    read_pod_names(annotations, container);
  }
  container.environment = keep_allowed(to_environment((*spec)["process"]["env"].texts()));
  read_devices(*spec, container);
  if (bundle.pid_file.empty()) return container;
  container.handler = read_handler(host, bundle, annotations, container);
  container.rootless = bundle.pid_file.starts_with("/run/user/");
  attach_process(host, to_integer(host.value(bundle.pid_file)).value_or(0), boot_time, container);
  return container;
}

Result<bool> add_docker_details(const Host& host, const std::string& data_folder, int64_t boot_time,
                                Container& container) {
  const std::string& id = container.owner.container_id;
  const std::string directory = fmt::format("{}/containers/{}", data_folder, id);
  const Result<Tree> document = read_document(host, directory + "/config.v2.json");
  if (!document) return fail(document.error());
  const Tree& state = (*document)["State"];
  container.owner.engine = EngineKind::docker;
  container.created = parse_utc_time((*document)["Created"].text());
  container.owner.container_name = trim((*document)["Name"].text(), "/");
  read_pod_names((*document)["Config"]["Labels"], container);
  container.compose_service = (*document)["Config"]["Labels"]["com.docker.compose.service"].text();
  if (container.source.empty()) container.source = directory + "/hostconfig.json";
  if (container.environment.empty())
    container.environment = keep_allowed(to_environment((*document)["Config"]["Env"].texts()));
  read_docker_request(read_document(host, directory + "/hostconfig.json").value_or(Tree()), container);
  if (!container.pid && state["Running"].boolean() == true)
    attach_process(host, state["Pid"].integer().value_or(0), boot_time, container);
  container.log_files = {fmt::format("{}/{}-json.log", directory, id)};
  if (container.pid) return false;
  container.start_error = state["Error"].text();
  // 137 and 143 (SIGKILL and SIGTERM) are the exit codes after `docker stop`.
  const int64_t exit_code = state["ExitCode"].integer().value_or(0);
  return state["Restarting"].boolean() == true || !container.start_error.empty() ||
         (exit_code != 0 && exit_code != 137 && exit_code != 143);
}

}  // namespace gpunode
