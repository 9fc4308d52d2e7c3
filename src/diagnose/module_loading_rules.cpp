#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"
#include "knowledge/compatibility.h"

// Why the kernel module is not loaded, or has not taken a GPU.
namespace gpunode {
namespace {

std::string driver_link_of(const PciDevice& device) {
  return fmt::format("/sys/bus/pci/devices/{}/driver", device.address);
}

bool serves_virtual_machines(const Node& node) {
  return !node.may_have_gpus() && component_runs(*node, ComponentKind::passthrough);
}

void other_driver(const Node& node, const PciDevice& device, Findings& out) {
  if (device.driver == "nouveau" || lower(device.driver).starts_with("nova")) {
    Draft& draft = out.raise("nouveau-loaded", device.address,
                             fmt::format("{} holds a GPU, so NVIDIA's driver cannot", device.driver))
                       .seen(driver_link_of(device), device.driver);
    if (node->module->file.is_absent() && node->driver_files.known() && !node->driver_files->found())
      draft.fix(node.kind().driver_manager == DriverManager::packages
                    ? "Install NVIDIA's driver: this node has none."
                    : "");
    draft
        .fix("Keep the kernel's own drivers from loading.",
             "printf 'blacklist %s\\n' nouveau nova nova_core nova_drm | sudo tee "
             "/etc/modprobe.d/blacklist-nouveau.conf")
        .fix(rebuild_initramfs(node))
        .fix(drain(node, "nouveau-loaded"))
        .fix("Reboot.", action::Reboot{});
  }
  // If the driver has other GPUs, passing this one through is deliberate.
  if (is_passed_through(device) && !node.may_have_gpus()) {
    out.raise("gpu-bound-to-vfio", device.address,
              "every GPU is reserved for virtual machines, so containers can have none")
        .as(serves_virtual_machines(node) ? Severity::info : Severity::error)
        .seen(driver_link_of(device), device.driver);
  }
}

// Installs a driver or another flavour of it, in the way that this node got its driver.
Draft& change_driver(Draft& draft, const Node& node, const std::string& text, const PackageNames& names) {
  const std::string hint = managed_driver_hint(node);
  draft.fix(hint.empty() ? install(node, text, names) : FixStep{.text = text + " " + hint});
  return draft.fix(drain(node, "driver-change")).fix("Reboot.", action::Reboot{});
}

// A GPU that the driver has refused, with the GPU's generation and the driver's branch.
struct Refusal {
  const PciDevice* device = nullptr;
  GpuGeneration generation;
  int64_t branch = 0;

  [[nodiscard]] bool too_old() const { return generation.last_branch && branch > *generation.last_branch; }
  [[nodiscard]] bool too_new() const { return branch > 0 && branch < generation.first_branch; }
};

void describe_refusal(Draft& draft, const Node& node, const Refusal& refusal, const KernelEvent* message) {
  const std::string_view generation = refusal.generation.name;
  if (message != nullptr) draft.seen(node.source_of(*message), message->text);
  draft.seen(refusal.device->address, fmt::format("PCI id 10de:{:04x}{}{}", refusal.device->device_id,
                                                  generation.empty() ? "" : ", ", generation));
  if (const auto open = node.open_module())
    draft.seen("kernel module", fmt::format("{} {}", *open ? "open" : "proprietary", node.driver_version()));
}

bool needs_open(const Node& node, const Refusal& refusal, Findings& out) {
  const KernelEvent* message = node.find_event(EventKind::open_module_required, refusal.device->address);
  const bool by_table = refusal.generation.needs_open && node.open_module() == false && !refusal.too_new();
  if (node.open_module() == true || (message == nullptr && !by_table)) return false;
  Draft& draft = out.raise("open-module-required", refusal.device->address,
                           "this GPU works only with the open kernel module");
  describe_refusal(draft, node, refusal, message);
  change_driver(draft, node, "Install the open module of the same driver branch.",
                {fmt::format("nvidia-driver-{}-open", refusal.branch), "nvidia-open-kernel-dkms",
                 "--allowerasing kmod-nvidia-open-dkms", "nvidia-open"});
  return true;
}

bool needs_proprietary(const Node& node, const Refusal& refusal, Findings& out) {
  const KernelEvent* message = node.find_event(EventKind::no_gsp, refusal.device->address);
  const bool by_table = refusal.generation.needs_proprietary && node.open_module() == true;
  if (refusal.too_old() || node.open_module() == false || (message == nullptr && !by_table)) return false;
  Draft& draft = out.raise("proprietary-module-required", refusal.device->address,
                           "this GPU has no GSP, so the open kernel module cannot drive it");
  describe_refusal(draft, node, refusal, message);
  change_driver(draft, node, "Install the proprietary module, of branch 580 at the latest.",
                {fmt::format("nvidia-driver-{}", refusal.branch > 0 ? refusal.branch : 580),
                 "nvidia-kernel-dkms", "", ""});
  return true;
}

void needs_another_branch(const Node& node, const Refusal& refusal, Findings& out) {
  const KernelEvent* message = node.find_event(EventKind::unsupported_gpu, refusal.device->address);
  if (message == nullptr && !refusal.too_old() && !refusal.too_new()) return;
  const auto named =
      message != nullptr ? to_integer(cut(cut(message->text, "NVIDIA ").second, ".xx").first) : std::nullopt;
  const std::optional<int64_t> legacy = named ? named : refusal.generation.last_branch;
  Draft& draft =
      out.raise("gpu-unsupported-by-driver", refusal.device->address,
                fmt::format("this GPU is too {} for the installed driver", legacy ? "old" : "new"));
  describe_refusal(draft, node, refusal, message);
  change_driver(draft, node,
                legacy ? fmt::format("Install a driver of branch {}, the last that supports it.", *legacy)
                       : "Install a newer driver.",
                {legacy ? fmt::format("nvidia-driver-{}", *legacy) : "", "", "", ""});
}

void wrong_driver(const Node& node, const PciDevice& device, Findings& out) {
  if (node->module->loaded ? !node.is_unusable(device) : !device.driver.empty()) return;
  const Refusal refusal{.device = &device,
                        .generation = find_generation(device.device_id).value_or(GpuGeneration()),
                        .branch = Version(node.driver_version()).first()};
  if (!needs_open(node, refusal, out) && !needs_proprietary(node, refusal, out))
    needs_another_branch(node, refusal, out);
}

void secure_boot(const Node& node, Findings& out) {
  const System& system = *node->system;
  const KernelModule& module = *node->module;
  // The message does not name the module, so it counts only if an nvidia module is installed.
  const KernelEvent* rejection =
      module.file.is_absent() ? nullptr : node.find_event(EventKind::module_rejected);
  const bool demands_signature = !system.signature_policy.empty() || system.secure_boot == true;
  if (rejection == nullptr && !(demands_signature && module.file_signed == false)) return;
  Draft& draft = out.raise("secure-boot-rejects-module", "",
                           "the kernel refuses the nvidia module, because it does not trust its signature");
  if (rejection != nullptr) draft.seen(node.source_of(*rejection), rejection->text);
  if (demands_signature)
    draft.seen("kernel", system.secure_boot == true ? "Secure Boot is on" : system.signature_policy);
  if (module.file_signed == false) draft.seen(*module.file, "has no signature");
  draft.fill("public-key-file", system.distribution == "ubuntu" ? "/var/lib/shim-signed/mok/MOK.der" : "");
}

void not_built(const Node& node, Findings& out) {
  const KernelModule& module = *node->module;
  const std::string& kernel = node->system->kernel;
  const KernelEvent* misfit = node.find_event(EventKind::wrong_kernel);
  const bool built_elsewhere = !module.other_kernels.empty() || !module.dkms_versions.empty();
  // This error comes from NVML, so the driver's libraries are installed.
  const bool nvml_misses_it = node->driver.fault && node->driver.fault->is_error(nvml::kDriverNotLoaded);
  const bool has_the_rest =
      module.file.is_absent() && (nvml_misses_it || node->driver_files->layout == DriverLayout::packages ||
                                  node->driver_files->layout == DriverLayout::runfile);
  if (misfit == nullptr && (module.file.known() || (!built_elsewhere && !has_the_rest))) return;
  Draft& draft =
      out.raise("driver-not-built-for-kernel", "",
                fmt::format("the driver is installed, but has no module for the running kernel, {}", kernel));
  if (misfit != nullptr) draft.seen(node.source_of(*misfit), misfit->text);
  if (!module.file.known())
    draft.seen("/lib/modules/" + kernel, module.has_headers == false
                                             ? "no nvidia.ko, and no kernel headers to build one"
                                             : "no nvidia.ko");
  if (!module.other_kernels.empty())
    draft.seen("/lib/modules", "nvidia.ko is there for " + join_some(module.other_kernels));
  if (const std::string hint = managed_driver_hint(node); !hint.empty()) {
    draft.fix(hint);
    return;
  }
  if (module.has_headers != true) {
    const std::string headers = shell_word("linux-headers-" + kernel);
    draft.fix(install(node, "Install this kernel's headers.",
                      {headers, headers, shell_word("kernel-devel-" + kernel), "linux-headers"}));
  }
  draft.fix(
      "Build the module and load it. With prebuilt modules, install the package for this kernel instead.",
      "sudo dkms autoinstall && sudo modprobe nvidia");
  if (module.dkms_versions.empty() && !node->driver_files.known())
    draft.fix("If the driver came from NVIDIA's .run file without DKMS, run that file again instead.");
  if (node->system->secure_boot == true)
    draft.note("Secure Boot is on, so the new module has to be signed with an enrolled key.");
  if (!module.other_kernels.empty()) draft.fix(fmt::format("Or boot {} again.", module.other_kernels.back()));
}

void not_loaded(const Node& node, Findings& out) {
  const KernelModule& module = *node->module;
  Draft& draft = out.raise("driver-not-loaded", "", "the nvidia kernel module is not loaded")
                     .seen("/proc/modules", "no nvidia")
                     .seen("/sys/bus/pci/devices", count_of(node->pci->gpus.size(), "NVIDIA GPU"));
  for (const std::string& place : module.blacklisted_in)
    draft.cured_by(Cure::person)
        .seen(place, "blacklists nvidia")
        .fix(fmt::format("Take nvidia off the blacklist in {}. If prime-select wrote it, run `sudo "
                         "prime-select on-demand` instead.",
                         place));
  const std::string hint = managed_driver_hint(node);
  if (node.inside()) {
    draft.fix("Run gpunode doctor on the node, where it can see why.");
  } else if (!hint.empty() && node.kind().driver_manager != DriverManager::runfile) {
    draft.cured_by(Cure::person).fix(hint);
  } else if (node->driver_files.known() ? !module.file.known() && !node->driver_files->found()
                                        : module.file.is_absent()) {
    if (node->driver_files.known())
      draft.seen("driver files", "none in " + join_some(node->driver_files->searched, 6));
    draft.cured_by(Cure::person)
        .fix(install(node, "Install the NVIDIA driver. The CUDA toolkit is not needed on the node.",
                     {"nvidia-open", "nvidia-driver", "nvidia-open", "nvidia-open"}))
        .fix("Load it.", action::LoadModule{.module = "nvidia"});
  } else {
    draft.usual_fix();
  }
}

}  // namespace

void check_module_loading(const Node& node, Findings& out) {
  if (!node->module.known() || node->system->wsl) return;
  for (const PciDevice& device : node->pci->gpus) {
    other_driver(node, device, out);
    wrong_driver(node, device, out);
  }
  if (node->module->loaded || node->pci->gpus.empty() || node->system->tegra || serves_virtual_machines(node))
    return;
  // A guest does not see its host's modules.
  if (node.may_have_gpus() && !node.kind().nested) {
    secure_boot(node, out);
    not_built(node, out);
  }
  not_loaded(node, out);
}

}  // namespace gpunode
