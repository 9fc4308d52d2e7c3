#include "runtimes/engine.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"
#include "host/system.h"
#include "runtimes/engine_configs.h"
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
  for (const std::string& pattern : patterns) {
    for (const std::string& path : host.glob(pattern)) {
      const auto same = [&](const ConfigFile& file) {
        return host.resolve(file.path).value_or("") == host.resolve(path).value_or("?");
      };
      if (std::ranges::any_of(engine.config.files, same) || std::ranges::any_of(engine.unread_files, same))
        continue;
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

std::string home_of(const Host& host, const Process& process) {
  const std::string home =
      value_or_empty(read_environment(host, process.pid).value_or(Environment()), "HOME");
  return home.empty() ? "/home/" + read_user_names(host)[process.uid] : home;
}

Engine describe_docker(const Host& host, const Daemon& daemon, const Packages& packages) {
  Engine engine{.kind = EngineKind::docker, .unit = "docker", .config_path = kDockerConfig};
  const bool rootless = daemon.process != nullptr && daemon.process->uid != 0;
  const std::string home = rootless ? home_of(host, *daemon.process) : "";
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
    engine.config_path = home + "/.config/docker/daemon.json";
  }
  engine.config_path = daemon.option({"--config-file"}, engine.config_path);
  engine.config = read_docker_config(host, engine.config_path, daemon.arguments);
  if (rootless && engine.config.data_folder == "/var/lib/docker")
    engine.config.data_folder = home + "/.local/share/docker";
  if (!engine.config.cdi && !engine.version.empty())
    engine.config.cdi = Version(engine.version) >= Version("28.2");
  engine.has_gpus_hook = !find_program(host, "nvidia-container-runtime-hook", daemon.search_path).empty();
  find_unread_files(host, {kDockerConfig}, engine);
  return engine;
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

bool EngineConfig::is_valid() const {
  return std::ranges::all_of(files, [](const ConfigFile& file) { return file.error.empty(); });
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
  if (!find_program(host, "podman").empty()) {
    engines.push_back({.kind = EngineKind::podman,
                       .version = package_version(packages, {"podman"}),
                       .config_path = "/etc/containers/containers.conf",
                       .config = read_podman_config(host)});
  }
  return engines;
}

}  // namespace gpunode
