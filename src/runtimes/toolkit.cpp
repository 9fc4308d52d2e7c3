#include "runtimes/toolkit.h"

#include <algorithm>

#include "base/documents.h"
#include "base/path.h"
#include "runtimes/engine_configs.h"

namespace gpunode {
namespace {

constexpr std::string_view kConfigName = "nvidia-container-runtime/config.toml";

// The GPU Operator installs a toolkit of its own, with its configuration beside the programs.
std::string find_config(const Host& host, const std::vector<Engine>& engines) {
  for (const Engine& engine : engines) {
    const Handler* handler = engine.config.nvidia_handler();
    if (handler == nullptr || !engine.pid) continue;
    std::string beside = join_path(parent_of(handler->binary) + "/.config", kConfigName);
    if (host.exists(beside)) return beside;
  }
  const std::string talos = join_path("/usr/local/etc", kConfigName);
  const std::string usual = join_path("/etc", kConfigName);
  return !host.exists(usual) && host.exists(talos) ? talos : usual;
}

void check_ldconfig(const Host& host, Toolkit& toolkit) {
  // Without "@" the path is the container's.
  if (!toolkit.ldconfig.starts_with('@')) return;
  const std::string path = toolkit.ldconfig.substr(1);
  toolkit.ldconfig_missing = find_program(host, path).empty();
  if (!toolkit.ldconfig_missing) return;
  for (const char* usual : {"/sbin/ldconfig.real", "/usr/sbin/ldconfig.real", "/sbin/ldconfig",
                            "/usr/sbin/ldconfig", "/usr/bin/ldconfig"}) {
    if (toolkit.ldconfig_instead.empty())
      toolkit.ldconfig_instead = find_program(host, join_path(toolkit.root, usual));
  }
}

bool user_turns_cgroups_off(const Host& host, const std::vector<Engine>& engines) {
  return std::ranges::any_of(engines, [&](const Engine& engine) {
    if (engine.flavour != Flavour::rootless) return false;
    const std::string path = join_path(parent_of(parent_of(engine.config_path)), kConfigName);
    const Tree document = host.read_text(path).and_then(parse_toml).value_or(Tree());
    return document["nvidia-container-cli"]["no-cgroups"].boolean() == true;
  });
}

}  // namespace

Toolkit read_toolkit(const Host& host, const std::vector<Engine>& engines, const Packages& packages) {
  Toolkit toolkit;
  for (const char* name : {"nvidia-container-runtime", "nvidia-container-runtime-hook",
                           "/usr/local/nvidia/toolkit/nvidia-container-runtime"}) {
    toolkit.installed |= !find_program(host, name).empty();
  }
  const std::string path = find_config(host, engines);
  if (path.starts_with("/etc/"))
    toolkit.version =
        package_version(packages, {"nvidia-container-toolkit", "nvidia-container-toolkit-base"});
  toolkit.user_config_has_no_cgroups = user_turns_cgroups_off(host, engines);

  EngineConfig loaded;
  const Tree document = load_config_file(host, path, parse_toml, loaded);
  // With gpunode in place of the hook, the toolkit behaves as in jit-cdi mode, whatever the file says:
  // gpunode reads neither no-cgroups nor ldconfig.
  const bool is_replaced =
      base_name(host.resolve(find_program(host, "nvidia-container-runtime-hook")).value_or("")) == "gpunode";
  if (is_replaced) toolkit.mode = "jit-cdi";
  toolkit.unreadable = loaded.unreadable;
  if (loaded.files.empty()) return toolkit;
  toolkit.config_path = path;
  toolkit.config_error = loaded.files.front().error;
  const Tree& cli = document["nvidia-container-cli"];
  const Tree& runtime = document["nvidia-container-runtime"];
  toolkit.root = clean_path(cli["root"].text());
  toolkit.no_cgroups = cli["no-cgroups"].boolean().value_or(false);
  toolkit.ldconfig = cli["ldconfig"].text();
  if (runtime["mode"].is_text() && !is_replaced) toolkit.mode = runtime["mode"].text();
  toolkit.cdi_folders = runtime["modes"]["cdi"]["spec-dirs"].texts();
  toolkit.accepts_variable =
      document["accept-nvidia-visible-devices-envvar-when-unprivileged"].boolean().value_or(true);
  toolkit.accepts_mounts =
      document["accept-nvidia-visible-devices-as-volume-mounts"].boolean().value_or(false);
  check_ldconfig(host, toolkit);
  return toolkit;
}

}  // namespace gpunode
