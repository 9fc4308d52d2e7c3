#include "configure/target.h"

#include <algorithm>
#include <array>

#include "base/format.h"
#include "base/path.h"
#include "configure/node_files.h"
#include "host/system.h"

namespace gpunode {
namespace {

constexpr const char* kHandlerName = "gpunode-runtime";
constexpr const char* kCrioDropIns = "/etc/crio/crio.conf.d";

struct Distribution {
  Flavour flavour;
  std::string_view sign, config, unit;
};
// `sign` is part of the path of its files, wherever its data directory is.
constexpr std::array kDistributions = {
    Distribution{Flavour::rke2, "rke2/agent/etc/containerd/",
                 "/var/lib/rancher/rke2/agent/etc/containerd/config.toml", "rke2-agent"},
    Distribution{Flavour::k3s, "/agent/etc/containerd/",
                 "/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "k3s"},
    Distribution{Flavour::microk8s, "/snap/microk8s/", "/var/snap/microk8s/current/args/containerd.toml",
                 "snap.microk8s.daemon-containerd"},
    Distribution{Flavour::k0s, "/etc/k0s/", "/etc/k0s/containerd.toml", "k0sworker"},
};

std::vector<Engine> running_engines(const Host& host, EngineKind kind) {
  std::vector<Engine> engines = find_engines(host, find_services(host).value_or(Services()),
                                             read_packages(host), read_system(host).boot_time);
  std::erase_if(engines, [&](const Engine& engine) { return engine.kind != kind || !engine.pid; });
  return engines;
}

// The path that the daemon reads, given its template or one of CRI-O's files.
std::string read_by_daemon(const Host& host, EngineKind kind, const std::string& path) {
  std::string directory = parent_of(path);
  if (kind == EngineKind::crio && !host.stat(path).value_or(FileInfo()).is_directory() &&
      !path.ends_with(".d")) {
    if (directory.ends_with(".d")) return directory;
    return base_name(path) == "crio.conf" ? path + ".d" : path;
  }
  if (path.ends_with(".tmpl")) return join_path(directory, "config.toml");
  return base_name(path) == "containerd-template.toml" ? join_path(directory, "containerd.toml") : path;
}

// A daemon that is down, or that reads another file.
Engine stopped_engine(const Host& host, EngineKind kind, const std::string& config) {
  Engine engine{.kind = kind, .unit = std::string(name_of(kind)), .config_path = config};
  if (kind != EngineKind::containerd) return engine;
  const auto* known = std::ranges::find_if(kDistributions, [&](const Distribution& one) {
    return contains(config, one.sign) && base_name(config) == base_name(one.config);
  });
  if (known == kDistributions.end()) {
    engine.version = package_version(read_packages(host), {"containerd.io", "containerd", "moby-containerd"});
    return engine;
  }
  engine.flavour = known->flavour;
  engine.unit = known->unit;
  for (const std::string& unit :
       {fmt::format("{}-server", engine.flavour), fmt::format("{}-agent", engine.flavour)}) {
    if (host.link_target("/etc/systemd/system/multi-user.target.wants/" + unit + ".service"))
      engine.unit = unit;
  }
  return engine;
}

std::string usual_config(const Host& host, EngineKind kind) {
  if (kind == EngineKind::crio) return kCrioDropIns;
  if (kind == EngineKind::docker) return "/etc/docker/daemon.json";
  for (const Distribution& one : kDistributions) {
    if (host.exists(parent_of(one.config))) return std::string(one.config);
  }
  return "/etc/containerd/config.toml";
}

Result<Engine> only_engine(std::vector<Engine> engines) {
  // Beside a distribution's containerd, the plain one is Docker's.
  const auto is_plain = [](const Engine& engine) {
    return engine.kind == EngineKind::containerd && engine.flavour == Flavour::plain;
  };
  if (!std::ranges::all_of(engines, is_plain)) std::erase_if(engines, is_plain);
  Strings configs;
  for (const Engine& engine : engines) add_once(configs, engine.config_path);
  if (configs.size() == 1) return engines.front();
  return fail(fmt::format("several {} daemons run here; choose one with --config: {}", engines.front().kind,
                          join(configs)));
}

// The running program if the node has it at the same path, which holds when the root is /. Else the gpunode
// on the node's PATH.
std::string gpunode_on(const Host& host) {
  std::string self = Host::open("/")
                         .and_then([](const Host& own) { return own.link_target("/proc/self/exe"); })
                         .value_or("");
  if (self.starts_with('/') && !find_program(host, self).empty()) return self;
  return find_program(host, "gpunode");
}

}  // namespace

Result<Engine> find_target(const Host& host, const ConfigureRequest& request) {
  std::vector<Engine> engines = running_engines(host, request.runtime);
  if (request.config.empty()) {
    if (!engines.empty()) return only_engine(std::move(engines));
    return stopped_engine(host, request.runtime, usual_config(host, request.runtime));
  }
  const std::string config = read_by_daemon(host, request.runtime, request.config);
  for (const Engine& engine : engines) {
    if (real_path(host, engine.config_path) == real_path(host, config)) return engine;
  }
  Engine engine = stopped_engine(host, request.runtime, config);
  if (engines.empty()) return engine;
  if (engine.flavour == Flavour::plain) engine.version = engines.front().version;
  const auto is_named = [&](const ConfigFile& file) { return file.path == request.config; };
  const auto reads_it = [&](const Engine& one) { return std::ranges::any_of(one.config.files, is_named); };
  if (std::ranges::none_of(engines, reads_it)) engine.unread_files.push_back({.path = request.config});
  return engine;
}

void choose_binary(const Host& host, const ConfigureRequest& request, Plan& plan) {
  plan.binary = request.binary;
  const std::string gpunode = gpunode_on(host);
  if (plan.binary.empty() && !gpunode.empty()) {
    plan.binary = join_path(parent_of(gpunode), kHandlerName);
    if (!host.exists(plan.binary))
      plan.link = {.path = plan.binary, .target = std::string(base_name(gpunode))};
  }
  if (plan.binary.empty()) plan.binary = find_program(host, kHandlerName);
  if (plan.binary.empty()) {
    plan.binary = find_program(host, "nvidia-container-runtime");
    if (!plan.binary.empty())
      plan.notes.push_back(
          fmt::format("gpunode is not installed on the node, so the handler runs {}.", plan.binary));
  }
  if (plan.binary.empty()) plan.binary = join_path("/usr/bin", kHandlerName);
  plan.binary_is_there = plan.link || !find_program(host, plan.binary).empty();
  if (!plan.binary_is_there) {
    plan.warnings.push_back(
        fmt::format("{} is not on the node. Install it before the restart, or no container of this handler "
                    "can start.",
                    plan.binary));
  }
}

}  // namespace gpunode
