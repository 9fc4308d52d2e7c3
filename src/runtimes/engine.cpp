#include "runtimes/engine.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/system.h"
#include "runtimes/engine_configs.h"
#include "runtimes/engine_state.h"
#include "runtimes/gpu_route.h"

namespace gpunode {
namespace {

constexpr std::string_view kSystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
constexpr const char* kContainerdConfig = "/etc/containerd/config.toml";
constexpr const char* kDockerConfig = "/etc/docker/daemon.json";

struct Distribution {
  Flavour flavour;
  std::string_view marker, config, state, unit;
};
// `marker` appears in the daemon's arguments, program path or cgroup. RKE2 comes first, since it also uses
// /run/k3s.
constexpr std::array kDistributions = {
    Distribution{Flavour::rke2, "rke2", "/var/lib/rancher/rke2/agent/etc/containerd/config.toml",
                 "/run/k3s/containerd", "rke2-agent"},
    Distribution{Flavour::k3s, "k3s", "/var/lib/rancher/k3s/agent/etc/containerd/config.toml",
                 "/run/k3s/containerd", "k3s"},
    Distribution{Flavour::microk8s, "microk8s", "/var/snap/microk8s/current/args/containerd.toml",
                 "/var/snap/microk8s/common/run/containerd", "snap.microk8s.daemon-containerd"},
    Distribution{Flavour::k0s, "k0s", "/etc/k0s/containerd.toml", "/run/k0s/containerd", "k0sworker"},
    Distribution{Flavour::talos, "/etc/cri/", "/etc/cri/containerd.toml", "/run/containerd", ""},
};

// What is known of a daemon before its configuration is read. A daemon that is down has only defaults.
struct Daemon {
  const Process* process = nullptr;
  Strings arguments;
  std::string program, search_path;

  [[nodiscard]] std::string option(const Strings& names, std::string_view fallback) const {
    const std::string value = option_value(arguments, names);
    return value.empty() ? std::string(fallback) : clean_path(value);
  }
  [[nodiscard]] bool has_marker(std::string_view marker) const {
    return contains(join(arguments) + program + (process != nullptr ? process->cgroup : ""), marker);
  }
};

std::string or_else(std::string value, std::string_view fallback) {
  return value.empty() ? std::string(fallback) : std::move(value);
}

std::string containerd_version(const Host& host, const Daemon& daemon, const Packages& packages) {
  const std::string build = read_go_build_info(host, daemon.program);
  const std::string stamped(cut(cut(build, "/version.Version=").second, " ").first);
  if (Version(stamped).known())
    return std::string(trim(stamped.substr(0, stamped.find_first_not_of("v0123456789.")), "v."));
  const bool packaged = daemon.program.empty() || daemon.program.starts_with("/usr/bin/");
  std::string version =
      packaged ? package_version(packages, {"containerd.io", "containerd", "moby-containerd"}) : "";
  if (!version.empty() || !contains(build, "github.com/containerd/containerd")) return version;
  return contains(build, "github.com/containerd/containerd/v2") ? "2" : "1";
}

void find_unread_files(const Host& host, const Strings& patterns, Engine& engine) {
  std::set<std::string> seen;
  const auto is_new = [&](const std::string& path) {
    return seen.insert(host.resolve(path).value_or(path)).second;
  };
  for (const auto* files : {&engine.config.files, &engine.unread_files}) {
    for (const ConfigFile& file : *files) is_new(file.path);
  }
  for (const std::string& pattern : patterns) {
    for (const std::string& path : host.glob(pattern)) {
      if (!is_new(path)) continue;
      const std::string text = host.read_text(path).value_or("");
      const auto sets_runtime = [](std::string_view line) {
        const std::string_view setting = cut(line, "#").first;
        return contains(setting, "nvidia-container-runtime") || contains(setting, "gpunode-runtime");
      };
      if (std::ranges::any_of(lines(text), sets_runtime)) {
        engine.unread_files.push_back(
            {.path = path, .modified = host.stat(path).value_or(FileInfo()).modified, .names_nvidia = true});
      }
    }
  }
}

Engine describe_containerd(const Host& host, const Daemon& daemon, const Packages& packages) {
  const auto* known = std::ranges::find_if(
      kDistributions, [&](const Distribution& one) { return daemon.has_marker(one.marker); });
  const Distribution distribution =
      known != kDistributions.end()
          ? *known
          : Distribution{Flavour::plain, "", kContainerdConfig, "/run/containerd", "containerd"};
  Engine engine{.kind = EngineKind::containerd,
                .flavour = distribution.flavour,
                .version = containerd_version(host, daemon, packages),
                .unit = std::string(distribution.unit),
                .config_path = daemon.option({"-c", "--config"}, distribution.config)};
  engine.config = read_containerd_config(host, engine.config_path, engine.version);
  engine.config.state_folder =
      daemon.option({"--state"}, or_else(engine.config.state_folder, distribution.state));
  engine.config.data_folder =
      daemon.option({"--root"}, or_else(engine.config.data_folder, "/var/lib/containerd"));
  const std::string directory = parent_of(engine.config_path);
  find_unread_files(host, {kContainerdConfig, "/etc/containerd/*.d/*.toml", directory + "/*.d/*.toml"},
                    engine);
  if (engine.generates_config())
    find_unread_files(host, {directory + "/config*.toml*", directory + "/containerd*.toml*"}, engine);
  return engine;
}

Engine describe_crio(const Host& host, const Daemon& daemon, const Packages& packages) {
  const std::string drop_ins = daemon.option({"-d", "--config-dir"}, "/etc/crio/crio.conf.d");
  Engine engine{.kind = EngineKind::crio,
                .version = package_version(packages, {"cri-o"}),
                .unit = "crio",
                .config_path = drop_ins};
  engine.config = read_crio_config(host, daemon.option({"-c", "--config"}, "/etc/crio/crio.conf"), drop_ins);
  find_unread_files(host, {"/etc/crio/*.d/*", kContainerdConfig}, engine);
  return engine;
}

struct UserDirectories {
  std::string config, data;
};

std::string home_in_passwd(const Host& host, uint32_t uid) {
  const std::string text = host.read_text("/etc/passwd", 16 * kMebibyte).value_or("");
  for (const std::string_view line : lines(text)) {
    const Views fields = split(line, ':');
    if (fields.size() > 5 && to_unsigned(fields[2]) == uid) return std::string(fields[5]);
  }
  return "/home";
}

// `pid` is a process of that user's engine.
UserDirectories directories_of(const Host& host, uint32_t uid, std::optional<int> pid) {
  const Environment environment = pid ? read_environment(host, *pid).value_or(Environment()) : Environment();
  std::string home = value_or_empty(environment, "HOME");
  if (home.empty()) home = home_in_passwd(host, uid);
  return {.config = or_else(value_or_empty(environment, "XDG_CONFIG_HOME"), home + "/.config"),
          .data = or_else(value_or_empty(environment, "XDG_DATA_HOME"), home + "/.local/share")};
}

Engine describe_docker(const Host& host, const Daemon& daemon, const Packages& packages) {
  Engine engine{.kind = EngineKind::docker, .unit = "docker", .config_path = kDockerConfig};
  const bool rootless = daemon.process != nullptr && daemon.process->uid != 0;
  const UserDirectories user =
      rootless ? directories_of(host, daemon.process->uid, daemon.process->pid) : UserDirectories();
  if (daemon.has_marker("/snap/") || daemon.has_marker("snap.docker")) {
    engine = {.kind = EngineKind::docker,
              .flavour = Flavour::snap,
              .unit = "snap.docker.dockerd",
              .config_path = "/var/snap/docker/current/config/daemon.json"};
  } else {
    engine.version = package_version(packages, {"docker-ce", "docker.io", "moby-engine", "docker"});
  }
  if (rootless) {
    engine.flavour = Flavour::rootless;
    engine.config_path = user.config + "/docker/daemon.json";
  }
  engine.config_path = daemon.option({"--config-file"}, engine.config_path);
  engine.config = read_docker_config(host, engine.config_path, daemon.arguments);
  if (rootless && engine.config.data_folder == "/var/lib/docker")
    engine.config.data_folder = user.data + "/docker";
  if (!engine.config.cdi && !engine.version.empty())
    engine.config.cdi = Version(engine.version) >= Version("28.2");
  engine.has_gpus_hook = !find_program(host, "nvidia-container-runtime-hook", daemon.search_path).empty();
  find_unread_files(host, {kDockerConfig}, engine);
  return engine;
}

// Podman has no daemon. So a user counts who has run it since the boot, and has settings other than root's.
void add_podman(const Host& host, const Services& services, const Packages& packages,
                std::vector<Engine>& engines) {
  const Engine system{.kind = EngineKind::podman,
                      .version = package_version(packages, {"podman"}),
                      .config_path = "/etc/containers/containers.conf",
                      .config = read_podman_config(host)};
  engines.push_back(system);
  std::map<uint32_t, std::optional<int>> users;
  for (const std::string& path : host.glob("/run/user/*/libpod"))
    users[static_cast<uint32_t>(to_unsigned(base_name(parent_of(path))).value_or(0))];
  for (const Process& process : services) {
    if (process.name == "conmon" && !process.inner_pid) users[process.uid] = process.pid;
  }
  users.erase(0);
  for (const auto& [uid, pid] : users) {
    Engine engine = system;
    engine.flavour = Flavour::rootless;
    engine.config_path = directories_of(host, uid, pid).config + "/containers/containers.conf";
    engine.config = read_podman_config(host, uid, engine.config_path);
    if (engine.config.files.size() > system.config.files.size()) engines.push_back(std::move(engine));
  }
}

// The daemon knows better than we do what it accepts. An import counts only if what leads to it is unchanged.
void defer_to_daemon(Engine& engine) {
  for (ConfigFile& file : engine.config.files) {
    if (changed_since_start(engine, file)) return;
    if (file.refusal == ConfigRefusal::at_start) file.overruled = std::exchange(file.error, "");
    if (!file.overruled.empty() && !file.is_parsed)
      engine.config.unreadable = fmt::format("{} has loaded a file that gpunode cannot parse: {}: {}",
                                             engine.label(), file.path, file.overruled);
  }
}

// The kubelet makes a pod's log directory just before it asks for the sandbox, and fills it afterwards.
Strings find_unstarted_pods(const Host& host) {
  Strings uids;
  for (const std::string& name : host.list("/var/log/pods").value_or(Strings())) {
    if (const Result<Strings> logs = host.list("/var/log/pods/" + name); logs && logs->empty())
      uids.emplace_back(split(name, '_').back());
  }
  return uids;
}

struct Kind {
  std::string_view process;
  const char* usual_config;
  Engine (*describe)(const Host&, const Daemon&, const Packages&);
};
constexpr std::array kKinds = {Kind{"containerd", kContainerdConfig, describe_containerd},
                               Kind{"crio", "/etc/crio", describe_crio},
                               Kind{"dockerd", kDockerConfig, describe_docker}};

Engine describe_running(const Host& host, const Kind& kind, const Process& process, const Packages& packages,
                        int64_t boot_time) {
  Daemon daemon{.process = &process, .arguments = read_arguments(host, process.pid)};
  daemon.program = cut(host.link_target(proc_path(process.pid, "exe")).value_or(""), " (deleted)").first;
  const Result<Environment> environment = read_environment(host, process.pid);
  daemon.search_path = value_or_empty(environment.value_or(Environment()), "PATH");
  Engine engine = kind.describe(host, daemon, packages);
  engine.pid = process.pid;
  engine.started = process.started(boot_time);
  engine.restart_is_due = awaits_restart(host, engine);
  engine.last_edited = host.stat(join_path(parent_of(engine.config_path), backup_name_of(engine.config_path)))
                           .value_or(FileInfo())
                           .modified;
  defer_to_daemon(engine);
  if (engine.kind != EngineKind::docker &&
      (engine.config.nvidia_handler() == nullptr || has_unread_change(engine)))
    engine.unstarted_pods = find_unstarted_pods(host);
  // k3s and RKE2 run as a server or an agent, and restart containerd with themselves.
  const std::string_view unit = cut(base_name(process.cgroup), ".service").first;
  if (engine.flavour != Flavour::plain && process.cgroup.ends_with(".service") &&
      contains(unit, name_of(engine.flavour)))
    engine.unit = unit;
  for (Handler& handler : engine.config.handlers) {
    // Without the daemon's own PATH, there is no telling whether it finds a binary given by name alone.
    const bool is_checkable = environment.has_value() || handler.binary.starts_with('/');
    handler.binary_missing = is_checkable && is_nvidia_binary(handler.binary) &&
                             find_program(host, handler.binary, daemon.search_path).empty();
  }
  return engine;
}

}  // namespace

const Handler* EngineConfig::find_handler(std::string_view name) const {
  const auto found = std::ranges::find(handlers, name, &Handler::name);
  return found != handlers.end() ? &*found : nullptr;
}

const Handler* EngineConfig::nvidia_handler() const {
  for (const Handler* handler : {find_handler(default_handler), find_handler("nvidia")}) {
    if (handler != nullptr && is_nvidia_binary(handler->binary)) return handler;
  }
  const auto found = std::ranges::find_if(handlers, is_nvidia_binary, &Handler::binary);
  return found != handlers.end() ? &*found : nullptr;
}

bool EngineConfig::defaults_to_nvidia() const {
  const Handler* handler = nvidia_handler();
  return handler != nullptr && handler->name == default_handler;
}

const ConfigFile* EngineConfig::invalid_file() const {
  const auto found = std::ranges::find_if(files, [](const ConfigFile& file) { return !file.error.empty(); });
  return found != files.end() ? &*found : nullptr;
}

bool is_nvidia_binary(std::string_view path) {
  return contains(base_name(path), "nvidia") || contains(base_name(path), "gpunode");
}

std::string find_program(const Host& host, const std::string& name, std::string_view search_path) {
  const auto runs = [&](const std::string& path) {
    const Result<FileInfo> info = host.stat(path);
    return info ? info->is_regular() && (info->mode & 0111U) != 0 : info.error().is_denial();
  };
  if (contains(name, "/")) return runs(name) ? name : "";
  for (const std::string_view directory : words(search_path.empty() ? kSystemPath : search_path, ":")) {
    if (std::string path = join_path(directory, name); runs(path)) return path;
  }
  return {};
}

std::vector<Engine> find_engines(const Host& host, const Services& services, const Packages& packages,
                                 int64_t boot_time) {
  std::vector<Engine> engines;
  for (const Kind& kind : kKinds) {
    const size_t before = engines.size();
    for (const Process& process : services) {
      // A daemon with a PID namespace of its own belongs to a container, and reads that container's files.
      if (process.name == kind.process && !process.inner_pid)
        engines.push_back(describe_running(host, kind, process, packages, boot_time));
    }
    // A bad file may be the very reason that the daemon is down.
    if (engines.size() == before && host.exists(kind.usual_config))
      engines.push_back(kind.describe(host, Daemon(), packages));
  }
  if (!find_program(host, "podman").empty()) add_podman(host, services, packages, engines);
  return engines;
}

}  // namespace gpunode
