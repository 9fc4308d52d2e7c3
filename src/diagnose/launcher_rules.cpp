#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"

// Whether Enroot, Apptainer and LXC can give a container a GPU.
namespace gpunode {
namespace {

void container_cli_missing(const std::string& launcher, const std::string& caller, Findings& out) {
  out.raise("runtime-binary-missing", launcher,
            fmt::format("{} calls nvidia-container-cli, which is not installed", launcher))
      .seen(caller, "needs nvidia-container-cli")
      .seen("PATH", "has no such program")
      .fix("Have gpunode answer to that name.", action::InstallDropIns{});
}

void check_enroot(const Node& node, const Enroot& enroot, Findings& out) {
  if (!enroot.missing_plugin.empty()) {
    out.raise("runtime-binary-missing", "enroot", "Slurm requires the Pyxis plugin, and its file is gone")
        .cured_by(Cure::person)
        .seen(enroot.missing_plugin, "named in plugstack.conf; missing")
        .fix("Install Pyxis again, built for this version of Slurm, and restart slurmd.");
  }
  // A site can give its jobs another PATH or other hooks, and a job that has the driver proves that.
  const bool is_seen_working = std::ranges::any_of(*node->containers, [](const ExaminedContainer& one) {
    return one.container.owner.engine == EngineKind::enroot && one.view.known() && is_injected(*one.view);
  });
  if (is_seen_working) return;
  if (enroot.nvidia_hook.empty()) {
    out.raise("runtime-not-configured", "enroot", "Enroot has no NVIDIA hook, so its containers get no GPU")
        .as(Severity::warning)
        .cured_by(Cure::person)
        .seen("hooks.d", "no executable 98-nvidia.sh")
        .fix("Install Enroot's package again, which brings the hook.");
  } else if (node->launchers->container_cli.empty()) {
    container_cli_missing("enroot", enroot.nvidia_hook, out);
  }
}

void check_apptainer(const Node& node, const Apptainer& apptainer, Findings& out) {
  if (apptainer.uses_container_cli) {
    if (node->launchers->container_cli.empty())
      container_cli_missing("apptainer", apptainer.config_directory, out);
    return;
  }
  if (!apptainer.lists_libcuda) {
    out.raise("runtime-not-configured", "apptainer", "Apptainer's --nv is not told to bring libcuda")
        .cured_by(Cure::person)
        .seen(apptainer.config_directory + "/nvliblist.conf", "does not list libcuda.so")
        .fix("Restore nvliblist.conf from Apptainer's package.");
  } else if (!apptainer.cache_has_libcuda && node->driver_files->found()) {
    out.raise("ldcache-not-updated", "apptainer",
              "the node's ld.so.cache has no libcuda, so Apptainer's --nv does not find the driver")
        .seen("/etc/ld.so.cache", "no libcuda.so.1")
        .seen(node->driver_files->cuda, "the driver is here")
        .fix("Name the driver's directory in a file under /etc/ld.so.conf.d, and rebuild the cache.",
             "sudo ldconfig");
  }
}

// Guides bind more devices than CUDA needs, with the flag "optional".
void lxc_lacks_devices(const LxcGuest& guest, Findings& out) {
  Strings lacks;
  for (const std::string& path : guest.missing_devices) {
    if (cuda_needs(path)) lacks.push_back(fmt::format("binds {}, which the node does not have", path));
  }
  for (const char* path : {"/dev/nvidiactl", "/dev/nvidia-uvm"}) {
    if (!has(guest.devices, path)) lacks.push_back(fmt::format("does not bind {}", path));
  }
  if (lacks.empty()) return;
  out.raise("device-nodes-missing", guest.config, "an LXC guest lacks a device that CUDA needs")
      .as(Impact::workload)
      .as(Severity::warning)  // the guest may be stopped, or need only graphics
      .seen(guest.config, join(lacks, "; "))
      .fix("Bind one of the node's GPUs, /dev/nvidiactl and /dev/nvidia-uvm, and restart the guest.");
}

// nvidia_uvm gets a new major number at each boot, and a guest's configuration names a fixed one.
void lxc_denies_devices(const Node& node, const LxcGuest& guest, Findings& out) {
  for (const std::string& path : guest.devices) {
    const DeviceNode* device = find_node(*node->module->nodes, path);
    const auto covers = [&](const LxcDeviceRule& rule) {
      return rule.major_number.value_or(device->major_number) == device->major_number &&
             rule.minor_number.value_or(device->minor_number) == device->minor_number;
    };
    if (device == nullptr || !cuda_needs(path) || std::ranges::any_of(guest.allowed, covers)) continue;
    out.raise("device-access-revoked", guest.config,
              "an LXC guest is given a device that its cgroup does not let it open")
        .as(Impact::workload)
        .seen(guest.config, fmt::format("binds {}, and does not allow {}:{}", path, device->major_number,
                                        device->minor_number))
        .fix(fmt::format(
            "Add \"lxc.cgroup{}.devices.allow = c {}:* rwm\" to that file, and restart the guest. "
            "On Proxmox, a devN entry follows the number by itself.",
            node->system->cgroup_v2 ? "2" : "", device->major_number));
  }
}

}  // namespace

void check_launchers(const Node& node, Findings& out) {
  if (node.inside() || !node.may_have_gpus()) return;
  const Launchers& launchers = *node->launchers;
  if (launchers.enroot) check_enroot(node, *launchers.enroot, out);
  if (launchers.apptainer) check_apptainer(node, *launchers.apptainer, out);
  for (const LxcGuest& guest : launchers.lxc_guests) {
    lxc_lacks_devices(guest, out);
    if (guest.is_filtered) lxc_denies_devices(node, guest, out);
  }
}

}  // namespace gpunode
