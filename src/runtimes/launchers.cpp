#include "runtimes/launchers.h"

#include <algorithm>

#include "base/path.h"
#include "host/ld_cache.h"
#include "runtimes/engine.h"

namespace gpunode {
namespace {

// The lines that are neither empty nor comments. A missing file has none.
Result<Strings> read_settings(const Host& host, const std::string& path) {
  const Result<std::string> text = host.read_text(path);
  if (!text) return text.error().is_absence() ? Result<Strings>(Strings()) : fail(text.error());
  Strings settings;
  for (const std::string_view line : lines(*text)) {
    if (const std::string_view setting = trim(cut(line, "#").first); !setting.empty())
      settings.emplace_back(setting);
  }
  return settings;
}

Result<Enroot> read_enroot(const Host& host, const std::string& config_directory) {
  Enroot enroot;
  for (const std::string& path : host.glob(config_directory + "/hooks.d/*nvidia*.sh")) {
    if (!find_program(host, path).empty()) enroot.nvidia_hook = path;
  }
  for (const char* pattern : {"/etc/slurm*/plugstack.conf", "/etc/slurm*/plugstack.conf.d/*.conf"}) {
    for (const std::string& path : host.glob(pattern)) {
      const Result<Strings> settings = read_settings(host, path);
      if (!settings) return fail(settings.error());
      for (const std::string& setting : *settings) {
        const Views parts = words(setting);
        if (parts.size() > 1 && parts[0] == "required" && parts[1].starts_with('/') &&
            contains(parts[1], "pyxis") && !host.exists(parts[1]))
          enroot.missing_plugin = parts[1];
      }
    }
  }
  return enroot;
}

Result<Apptainer> read_apptainer(const Host& host, const std::string& config) {
  Apptainer apptainer{.config_directory = parent_of(config)};
  const Result<Strings> settings = read_settings(host, config);
  const Result<Strings> libraries = read_settings(host, apptainer.config_directory + "/nvliblist.conf");
  const Result<LdCache> cache = read_ld_cache(host);
  if (!settings) return fail(settings.error());
  if (!libraries) return fail(libraries.error());
  if (!cache) return fail(cache.error());
  apptainer.uses_container_cli = value_of(join(*settings, "\n"), "use nvidia-container-cli", '=') == "yes";
  apptainer.lists_libcuda =
      std::ranges::any_of(*libraries, [](const std::string& name) { return contains(name, "libcuda.so"); });
  apptainer.cache_has_libcuda = std::ranges::count(*cache, "libcuda.so.1", &CachedLibrary::soname) > 0;
  return apptainer;
}

Result<std::vector<LxcGuest>> read_lxc_guests(const Host& host) {
  std::vector<LxcGuest> guests;
  // Proxmox writes the files under /var/lib/lxc from its own.
  const bool is_proxmox = host.exists("/etc/pve/lxc");
  for (const std::string& path : host.glob(is_proxmox ? "/etc/pve/lxc/*.conf" : "/var/lib/lxc/*/config")) {
    const Result<std::string> text = host.read_text(path);
    if (!text) return fail(text.error().message, EIO);
    LxcGuest guest = parse_lxc_config(*text);
    guest.config = path;
    if (!guest.devices.empty()) guests.push_back(std::move(guest));
  }
  return guests;
}

}  // namespace

LxcGuest parse_lxc_config(std::string_view text) {
  LxcGuest guest;
  bool allows_all = false;
  for (const std::string_view line : lines(text)) {
    if (trim(line).starts_with('[')) break;  // Proxmox lists the guest's snapshots below its settings
    const size_t separator = std::min(line.find_first_of(":="), line.size());
    const std::string_view key = trim(line.substr(0, separator));
    const Views value = words(line.substr(std::min(separator + 1, line.size())), " \t:,");
    if (value.empty() || key.starts_with('#')) continue;
    if ((key == "lxc.mount.entry" || key.starts_with("dev")) && value[0].starts_with("/dev/nvidia"))
      add_once(guest.devices, std::string(value[0]));
    // An unprivileged guest has no device filter, and Proxmox allows a `devN` entry by itself.
    allows_all |= key == "lxc.idmap" || (key == "unprivileged" && value[0] == "1") ||
                  (key.starts_with("dev") && value[0].starts_with("/dev/nvidia"));
    if (!key.ends_with(".devices.allow")) continue;
    allows_all |= value[0] == "a" || (value.size() > 1 && value[1] == "*");
    if (const auto number = value.size() > 1 ? to_unsigned(value[1]) : std::nullopt)
      guest.allowed_majors.push_back(static_cast<uint32_t>(*number));
  }
  if (allows_all) guest.allowed_majors.clear();
  return guest;
}

Result<Launchers> read_launchers(const Host& host) {
  Launchers launchers{.container_cli = find_program(host, "nvidia-container-cli")};
  for (const std::string prefix : {"/usr/local", ""}) {
    if (const std::string directory = prefix + "/etc/enroot";
        host.exists(directory) && !find_program(host, "enroot").empty()) {
      const Result<Enroot> enroot = read_enroot(host, directory);
      if (!enroot) return fail(enroot.error());
      launchers.enroot = *enroot;
    }
    for (const char* name : {"/etc/singularity/singularity.conf", "/etc/apptainer/apptainer.conf"}) {
      if (!host.exists(prefix + name)) continue;
      const Result<Apptainer> apptainer = read_apptainer(host, prefix + name);
      if (!apptainer) return fail(apptainer.error());
      launchers.apptainer = *apptainer;
    }
  }
  return read_lxc_guests(host).map([&](std::vector<LxcGuest> guests) {
    launchers.lxc_guests = std::move(guests);
    return launchers;
  });
}

}  // namespace gpunode
