#include "diagnose/advice.h"

#include <algorithm>

#include "base/format.h"
#include "base/path.h"
#include "base/version.h"

namespace gpunode {
namespace {

enum class Family : uint8_t { ubuntu, debian, red_hat, suse, arch, other };

Family family_of(const Node& node) {
  if (node.inside()) return Family::other;  // os-release is the image's
  Strings names = node->system->distribution_like;
  names.push_back(node->system->distribution);
  const auto is = [&](std::string_view list) {
    return std::ranges::any_of(words(list), [&](std::string_view name) { return has(names, name); });
  };
  if (is("ubuntu")) return Family::ubuntu;
  if (is("debian")) return Family::debian;
  if (is("rhcos bottlerocket")) return Family::other;
  if (is("rhel fedora centos rocky almalinux amzn ol")) return Family::red_hat;
  if (is("suse sles opensuse")) return Family::suse;
  return is("arch") ? Family::arch : Family::other;
}

std::string install_command(Family family, const PackageNames& names) {
  const auto command = [](std::string_view tool, const std::string& packages) {
    return packages.empty() ? "" : fmt::format("sudo {} {}", tool, packages);
  };
  switch (family) {
    case Family::ubuntu:
      return command("apt-get install", names.ubuntu);
    case Family::debian:
      return command("apt-get install", names.debian);
    case Family::red_hat:
      return command("dnf install", names.rpm);
    case Family::suse:
      return command("zypper install", names.rpm);
    case Family::arch:
      return command("pacman -S", names.arch);
    case Family::other:
      break;
  }
  return {};
}

std::string request_of(const Container& container) {
  if (!container.allocated.empty()) return "allocated " + count_of(container.allocated.size(), "GPU");
  if (!container.cdi_devices.empty()) return "asks for " + join_some(container.cdi_devices, 2);
  const Strings visible = container.visible_devices();
  return visible.empty() ? "needs the driver" : "NVIDIA_VISIBLE_DEVICES=" + join_some(visible, 1);
}

// The Operator's pods configure the runtime and run NVIDIA's daemons, so the node has no units for those.
void fit_to_operator(const Node& node, FixStep& step, const Action& action) {
  const Component* toolkit = find_component(*node, ComponentKind::toolkit);
  if (toolkit != nullptr && kind_of(action) == ActionKind::configure_runtime) {
    step = recreate({.container = {.owner = toolkit->owner}});
    step.text =
        "The GPU Operator's toolkit pod writes the runtime's configuration. Check toolkit.env in the "
        "ClusterPolicy against the runtime's file and socket, then delete that pod.";
  }
  const auto* restarted = std::get_if<action::RestartUnit>(&action);
  const auto* enabled = std::get_if<action::EnableUnits>(&action);
  const std::string unit = restarted != nullptr ? restarted->unit
                           : enabled != nullptr ? join(enabled->units)
                                                : "";
  if (!unit.starts_with("nvidia-")) return;
  const Component* pod = find_component(*node, ComponentKind::driver);
  step = pod != nullptr ? recreate({.container = {.owner = pod->owner}}) : FixStep();
  step.text =
      fmt::format("The GPU Operator's driver pod runs {}. Drain the node, then delete that pod.", unit);
}

void fit_to_guest(FixStep& step, ActionKind kind) {
  if (kind != ActionKind::create_device_nodes && kind != ActionKind::load_module &&
      kind != ActionKind::reset && kind != ActionKind::reboot)
    return;
  step.text = "On this guest's host, and then restart the guest: " + step.text;
  step.needs_decision = true;
}

}  // namespace

FixStep install(const Node& node, std::string text, const PackageNames& names) {
  return {.text = std::move(text), .command = install_command(family_of(node), names)};
}

FixStep rebuild_initramfs(const Node& node) {
  FixStep step{.text = "Rebuild the initramfs."};
  const Family family = family_of(node);
  if (family == Family::ubuntu || family == Family::debian) step.command = "sudo update-initramfs -u";
  if (family == Family::red_hat || family == Family::suse) step.command = "sudo dracut --force";
  if (family == Family::arch) step.command = "sudo mkinitcpio -P";
  return step;
}

FixStep drain(const Node& node, std::string_view reason) {
  action::Drain drain{.reason = std::string(reason)};
  const std::string& name = node->system->hostname;
  const bool knows_name = !node.inside() && !name.empty() && !name.starts_with('-');
  if (knows_name && find_kubelet(*node->services) != nullptr) {
    drain.scheduler = action::Scheduler::kubernetes;
    drain.node = name;
  } else if (knows_name && find_service(*node->services, "slurmd") != nullptr) {
    drain.scheduler = action::Scheduler::slurm;
    drain.node = cut(name, ".").first;
    return step_for(
        "Drain the node, unless gpunode has: it resumes only a node with its own reason. Wait until the jobs "
        "have ended, and resume it afterwards.",
        drain);
  }
  return step_for(node.kind().workstation ? "Save your work, and stop the programs that use the GPU."
                                          : "Take the node out of service, and stop its GPU work.",
                  drain);
}

FixStep restart(const Engine& engine) {
  if (engine.unit.empty())
    return step_for("Reboot the node, which restarts its container runtime.",
                    action::Reboot{.is_talos = engine.flavour == Flavour::talos});
  return step_for(
      engine.kind == EngineKind::docker
          ? "Restart Docker. Its containers stop, unless live-restore is on."
          : fmt::format("Restart {}. Running containers go on.", engine.label()),
      action::RestartUnit{.unit = engine.unit, .is_user_unit = engine.flavour == Flavour::rootless});
}

action::ConfigureRuntime configure_action(const Engine& engine, action::RuntimeEdit edit) {
  const Strings usual_configs = {"/etc/containerd/config.toml", "/etc/docker/daemon.json",
                                 "/etc/crio/crio.conf.d"};
  return {.runtime = std::string(name_of(engine.kind)),
          .edit = edit,
          .config = engine.config_path,
          .is_usual_config = engine.generates_config() || has(usual_configs, engine.config_path),
          .is_rootless = engine.flavour == Flavour::rootless};
}

void add_configure_steps(Draft& draft, const Engine& engine) {
  const Action configure =
      configure_action(engine, engine.serves_kubernetes ? action::RuntimeEdit::set_as_default
                                                        : action::RuntimeEdit::add_handler);
  if (engine.generates_config()) {
    draft.fix(
        fmt::format("Register the nvidia handler, as the default, where {} keeps it. Do not edit {}: it is "
                    "written anew at each start.",
                    engine.label(), engine.config_path),
        configure);
  } else if (engine.flavour == Flavour::k0s) {
    draft.fix("Add the handler in a file under /etc/k0s/containerd.d.");
  } else if (engine.flavour == Flavour::talos) {
    draft.fix("Add the nvidia-container-toolkit system extension, which brings the handler.");
  } else {
    draft.fix(engine.serves_kubernetes ? "Register the nvidia handler, as the default."
                                       : "Register the nvidia handler.",
              configure);
  }
  draft.fix(restart(engine));
}

FixStep recreate(const ExaminedContainer& examined) {
  const Owner& owner = examined.container.owner;
  if (owner.is_pod()) {
    const bool could_be_flag = owner.pod_name.starts_with('-') || owner.pod_namespace.starts_with('-');
    return {.text =
                "Delete each pod, so that its controller makes a new one. Restarting its containers is not "
                "enough.",
            .command = could_be_flag
                           ? ""
                           : fmt::format("kubectl -n {} delete pod {}", shell_word(owner.pod_namespace),
                                         shell_word(owner.pod_name)),
            .is_remote = true};
  }
  if (!owner.slurm_job.empty()) return {.text = "Submit the job again."};
  if (examined.is_self) return {.text = "Recreate this container or pod. Restarting it is not enough."};
  return {.text = owner.container_id.empty() ? "Start the program again."
                                             : "Remove the container and create it again."};
}

std::string managed_driver_hint(const Node& node) {
  switch (node.kind().driver_manager) {
    case DriverManager::gpu_operator:
      return "The GPU Operator's nvidia-driver-daemonset pod installs this driver. Its log says what failed, "
             "and driver.version in the ClusterPolicy chooses another.";
    case DriverManager::cluster_installer:
      return "The cluster's driver installer puts this driver here: change it there, and read its log.";
    case DriverManager::cloud_image:
      return fmt::format(
          "This driver comes with the {} image. Use that image's own installer, or replace the "
          "node with one of a current image.",
          node->system->cloud_image);
    case DriverManager::runfile:
      return "This driver came from a .run installer: run that again, with --dkms, and add no packages on "
             "top.";
    case DriverManager::nixos:
      return "Change hardware.nvidia in the NixOS configuration, and rebuild.";
    case DriverManager::talos:
      return "Change the node's NVIDIA system extensions, and upgrade it.";
    case DriverManager::windows:
      return "Under WSL2 the driver is installed in Windows, never in Linux.";
    case DriverManager::jetpack:
      return "A Jetson's driver comes with JetPack. Install no other.";
    case DriverManager::guests_host:
      return "The kernel module belongs to this guest's host. In the guest, install only the libraries of "
             "exactly its version, with the .run installer's --no-kernel-module.";
    case DriverManager::packages:
      break;
  }
  return {};
}

bool uses_dpkg(const Node& node) {
  const Family family = family_of(node);
  return family == Family::ubuntu || family == Family::debian;
}

FixStep hold_driver_packages(const Node& node) {
  FixStep step{.text = "Hold the driver's packages, so that they change only when you choose."};
  if (uses_dpkg(node)) step.command = "sudo apt-mark hold '?installed?name(nvidia)'";
  if (family_of(node) == Family::red_hat) step.command = "sudo dnf versionlock add '*nvidia*'";
  if (family_of(node) == Family::suse) step.command = "sudo zypper addlock '*nvidia*'";
  return step;
}

void fit_advice_to_node(const Node& node, Finding& finding) {
  const DriverManager manager = node.kind().driver_manager;
  // Talos has no shell, so only the commands that run on another machine are kept.
  const bool is_talos = node->system->distribution == "talos";
  for (FixStep& step : finding.fix) {
    if (const std::optional<Action> action = step.action) {
      const ActionKind kind = kind_of(*action);
      if (is_talos && kind == ActionKind::reboot)
        step = step_for(step.text, action::Reboot{.is_talos = true});
      if (manager == DriverManager::gpu_operator) fit_to_operator(node, step, *action);
      if (manager == DriverManager::guests_host) fit_to_guest(step, kind);
      if (manager == DriverManager::windows && (kind == ActionKind::reboot || kind == ActionKind::reset))
        step = {.text = "Run `wsl --shutdown` in Windows. If that does not help, restart Windows."};
    }
    if (is_talos && !step.is_remote) step.command.clear();
  }
  const auto reboot =
      std::ranges::find(finding.fix, std::optional<Action>(action::Reboot{}), &FixStep::action);
  // A reboot removes the signs of such a fault, whether or not it cures it.
  if (reboot != finding.fix.end() && finding.effect.impact != Impact::network &&
      finding.id != kRepairUnfinished &&
      (finding.layer == Layer::hardware || finding.effect.clears_by == ClearsBy::test))
    finding.fix.insert(
        reboot + 1,
        {.text = "Or have gpunode reboot. It then holds the GPU back until it has passed its tests.",
         .command = "sudo gpunode repair --allow reboot"});
}

void add_holders(Draft& draft, const Node& node) {
  Strings names;
  for (const GpuUser& holder : node->holders->processes) {
    const bool contained =
        holder.owner.is_pod() || !holder.owner.container_id.empty() || !holder.owner.slurm_job.empty();
    names.push_back(fmt::format("{} (pid {}{})", holder.process.name, holder.process.pid,
                                contained ? ", " + holder.owner.label() : ""));
  }
  if (!names.empty()) draft.seen("open devices", "held by " + join_some(names, 8));
}

void add_lack_of_driver(Draft& draft, const Node& node, const ExaminedContainer& examined) {
  const ContainerView& view = *examined.view;
  const std::string request = request_of(examined.container);
  if (!examined.view.known()) {
    draft.seen(describe(examined), request + (examined.container.handler
                                                  ? "; not running, in a sandbox without the nvidia handler"
                                                  : "; not running"));
    for (const LoggedError& error : examined.errors) {
      if (has(error.causes, "driver-libs-not-injected")) draft.seen(error.source, error.text);
    }
    return;
  }
  draft.seen(describe(examined), fmt::format("{}; no libcuda.so.1 from the node{}", request,
                                             count_gpu_nodes(view) == 0 ? ", no GPU device" : ""));
  const Version image(view.cuda_runtime);
  const Version driver(node.driver_cuda());
  if (!image.known() || !driver.known()) return;
  if (image.first() <= driver.first()) {
    draft.note(fmt::format("This is no CUDA mismatch: the image's CUDA {} runs on driver {}.",
                           view.cuda_runtime, node.driver_version()));
  } else {
    draft.note(fmt::format("Once the driver is in place, the image's CUDA {} will need a newer one than {}.",
                           view.cuda_runtime, node.driver_version()));
  }
}

}  // namespace gpunode
