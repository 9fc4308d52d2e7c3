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

void read_plugstack_line(const Host& host, const std::string& file, const Views& parts, Strings& files,
                         Enroot& enroot) {
  if (parts.size() < 2) return;
  if (parts[0] == "include") {
    for (std::string& path : host.glob(absolute_from(parent_of(file), parts[1])))
      add_once(files, std::move(path));
  } else if (parts[0] == "required" && parts[1].starts_with('/') && contains(parts[1], "pyxis") &&
             !host.exists(parts[1])) {
    enroot.missing_plugin = parts[1];
  }
}

Result<Enroot> read_enroot(const Host& host, const std::string& config_directory) {
  Enroot enroot;
  for (const std::string& path : host.glob(config_directory + "/hooks.d/*nvidia*.sh")) {
    if (!find_program(host, path).empty()) enroot.nvidia_hook = path;
  }
  constexpr size_t kMostFiles = 256;
  Strings files = host.glob("/etc/slurm*/plugstack.conf");
  for (size_t at = 0; at < files.size(); ++at) {
    const std::string path = files[at];
    if (at == kMostFiles) return fail(path + ": plugstack.conf includes too many files", EFBIG);
    const Result<Strings> settings = read_settings(host, path);
    if (!settings) return fail(settings.error());
    for (const std::string& setting : *settings)
      read_plugstack_line(host, path, words(setting), files, enroot);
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

// "c 195:* rwm", as words.
void add_device_rule(const Views& rule, LxcGuest& guest) {
  const auto number = [&](size_t at) {
    const std::optional<uint64_t> value = at < rule.size() ? to_unsigned(rule[at]) : std::nullopt;
    return value ? std::optional(static_cast<uint32_t>(*value)) : std::nullopt;
  };
  const bool reads_and_writes = rule.size() < 4 || (contains(rule[3], "r") && contains(rule[3], "w"));
  if (rule[0] != "b" && reads_and_writes)
    guest.allowed.push_back({.major_number = number(1), .minor_number = number(2)});
}

// Reads LXC's "key = value" and Proxmox's "key: value". LXC ignores the keys of the other version of cgroups.
LxcGuest parse_lxc_config(std::string_view text, bool is_proxmox, const System& system) {
  // Proxmox denies all by default. Elsewhere, a file that the configuration includes may allow anything.
  LxcGuest guest{.is_filtered = is_proxmox};
  bool is_exempt = false;
  for (const std::string_view line : lines(text)) {
    if (trim(line).starts_with('[')) break;  // Proxmox lists the guest's snapshots below its settings
    const size_t separator = std::min(line.find_first_of(":="), line.size());
    const std::string_view key = trim(line.substr(0, separator));
    const Views value = words(line.substr(std::min(separator + 1, line.size())), " \t:,");
    if (value.empty() || key.starts_with('#')) continue;
    const bool is_passed = key.starts_with("dev") && value[0].starts_with("/dev/nvidia");
    if (is_passed || (key == "lxc.mount.entry" && value[0].starts_with("/dev/nvidia")))
      add_once(guest.devices, std::string(value[0]));
    // An unprivileged guest has no device filter, and Proxmox allows a `devN` entry by itself.
    is_exempt |= is_passed || key == "lxc.idmap" || (key == "unprivileged" && value[0] == "1");
    guest.is_filtered |= key.ends_with(".devices.allow");
    if (key == (system.cgroup_v2 ? "lxc.cgroup2.devices.allow" : "lxc.cgroup.devices.allow"))
      add_device_rule(value, guest);
  }
  guest.is_filtered &= !is_exempt;
  return guest;
}

Result<std::vector<LxcGuest>> read_lxc_guests(const Host& host, const System& system) {
  std::vector<LxcGuest> guests;
  // Proxmox writes the files under /var/lib/lxc from its own.
  const bool is_proxmox = host.exists("/etc/pve/lxc");
  for (const std::string& path : host.glob(is_proxmox ? "/etc/pve/lxc/*.conf" : "/var/lib/lxc/*/config")) {
    const Result<std::string> text = host.read_text(path);
    if (!text) return fail(text.error().message, EIO);
    LxcGuest guest = parse_lxc_config(*text, is_proxmox, system);
    guest.config = path;
    std::ranges::copy_if(guest.devices, std::back_inserter(guest.missing_devices),
                         [&](const std::string& device) { return !host.exists(device); });
    if (!guest.devices.empty()) guests.push_back(std::move(guest));
  }
  return guests;
}

}  // namespace

Result<Launchers> read_launchers(const Host& host, const System& system) {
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
  return read_lxc_guests(host, system).map([&](std::vector<LxcGuest> guests) {
    launchers.lxc_guests = std::move(guests);
    return launchers;
  });
}

}  // namespace gpunode
