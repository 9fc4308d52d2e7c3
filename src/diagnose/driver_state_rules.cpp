#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"
#include "knowledge/compatibility.h"

// The fabric, the GPUs' modes, and combinations that are known to fail.
namespace gpunode {
namespace {

bool has_unready_fabric(const Gpu& gpu) { return gpu.links.has_unready_fabric(); }

Draft& raise_fabric(const Node& node, Findings& out, std::string_view id, std::string summary) {
  Draft& draft = out.raise(id, "", std::move(summary));
  if (node->driver.cuda_status.value() == DriverState::kCudaNotReady)
    draft.seen("CUDA", "cuInit returned 802 (system not yet initialized)");
  if (const std::optional<DriverFault>& late = node->driver.cuda_fault; late && late->is_silence())
    draft.seen("CUDA", "cuInit was still waiting for the fabric");
  if (const auto count = std::ranges::count_if(node->driver.gpus, has_unready_fabric); count > 0) {
    draft.seen("NVML",
               fmt::format("the fabric is not ready on {}", count_of(static_cast<size_t>(count), "GPU")));
  }
  if (!node->pci->nvswitches.empty())
    draft.seen("/sys/bus/pci/devices", count_of(node->pci->nvswitches.size(), "NVSwitch"));
  return draft;
}

FixStep install_fabric_manager(const Node& node) {
  const std::string text = fmt::format(
      "Install Fabric Manager {}, exactly the driver's version, and hold both.", node.driver_version());
  if (const std::string hint = managed_driver_hint(node); !hint.empty()) return {.text = text + " " + hint};
  const int64_t branch = Version(node.driver_version()).first();
  // NVIDIA dropped the branch from the name with 580.
  const std::string deb = shell_word(fmt::format(
      "nvidia-fabricmanager{}={}-*", branch < 580 ? fmt::format("-{}", branch) : "", node.driver_version()));
  return install(
      node, text,
      {deb, deb,
       shell_word(fmt::format("nvidia-fabric{}manager-{}", branch < 580 ? "-" : "", node.driver_version())),
       ""});
}

void explain_fabric(const Node& node, const Process* manager, Findings& out) {
  const Fabric& fabric = *node->fabric;
  const std::string& driver = node.driver_version();
  const bool package_differs = !fabric.manager_version.empty() && fabric.manager_version != driver;
  const bool log_still_holds =
      fabric.manager_version.empty() && fabric.logged_driver_version == driver && manager == nullptr;
  if (!driver.empty() && (package_differs || log_still_holds)) {
    const std::string& version = package_differs ? fabric.manager_version : fabric.logged_version;
    raise_fabric(node, out, "fabric-manager-version-mismatch",
                 fmt::format("Fabric Manager {} does not start with driver {}", version, driver))
        .seen(package_differs ? "its package" : fabric.log_path, "version " + version)
        .fix(install_fabric_manager(node))
        .fix("Start it.", action::RestartUnit{.unit = "nvidia-fabricmanager"});
  }
  // In a rack such as GB200's, both daemons run on the switch trays.
  const bool needs_nvlsm = std::ranges::any_of(node->driver.gpus, [](const Gpu& gpu) {
    return Version(gpu.compute_capability).first() == 10 && !contains(gpu.name, "GB2") &&
           !contains(gpu.name, "GB3");
  });
  if (needs_nvlsm && !node.inside() && node->services.known() &&
      find_service(*node->services, "nvlsm") == nullptr &&
      (fabric.nvlsm_installed == false || manager != nullptr)) {
    raise_fabric(node, out, "nvlsm-missing", "these GPUs need the NVLink subnet manager, and it does not run")
        .seen("processes", fabric.nvlsm_installed == false ? "no nvlsm, and it is not installed" : "no nvlsm")
        .fix(node.kind().driver_manager == DriverManager::gpu_operator
                 ? "The driver's pod starts it, and needs the node's ib_umad module for that. " +
                       managed_driver_hint(node)
                 : "");
  }
}

void fabric(const Node& node, Findings& out) {
  if (!node->module->loaded && !node->driver.answered()) return;
  const Process* manager = find_service(*node->services, "nv-fabricmanager");
  const bool is_gone = manager == nullptr && node->services.known() && !node.inside();
  const bool unready = std::ranges::any_of(node->driver.gpus, has_unready_fabric);
  const Fact<unsigned>& cuda = node->driver.cuda_status;
  const bool has_switches = std::ranges::any_of(node->pci->nvswitches,
                                                [](const PciDevice& one) { return !is_passed_through(one); });
  const bool none_registered = std::ranges::none_of(
      node->driver.gpus, [](const Gpu& gpu) { return gpu.links.fabric_state == nvml::kFabricCompleted; });
  // If CUDA starts, the fabric works. The daemon may run on the hypervisor, or in a namespace that we cannot
  // see.
  if (node->driver.cuda_starts()) return;
  const bool broken = node->driver.cuda_waits_for_fabric() || (unready && (is_gone || !cuda.known())) ||
                      (!cuda.known() && node->driver.answered() && has_switches && is_gone &&
                       none_registered && !node->system->virtual_machine);
  if (!broken) return;
  // A guest's GPUs register with the hypervisor's daemon, which can take longer than a short timeout.
  if (const auto& late = node->driver.cuda_fault;
      late && late->kind == FaultKind::unfinished && !has_switches)
    return out.unchecked("fabric", "the GPUs had not registered with the fabric in the time allowed");
  constexpr int64_t kTimeToTrain = 180;
  if (manager != nullptr && manager->started(node->system->boot_time) + kTimeToTrain > node->system->now) {
    return out.unchecked("fabric", "Fabric Manager has only just started, and is still training the links");
  }
  explain_fabric(node, manager, out);
  Draft& draft =
      raise_fabric(node, out, "fabric-manager-not-running",
                   is_gone ? "Fabric Manager does not run, so CUDA cannot start on this NVSwitch system"
                           : "Fabric Manager has not set up the NVSwitch fabric, so CUDA cannot start");
  if (is_gone) draft.seen("processes", "no nv-fabricmanager");
  if (const std::string hint = managed_driver_hint(node);
      node->driver_files->layout == DriverLayout::gpu_operator) {
    draft.fix(hint);
    return;
  }
  draft
      .fix("Start it, now and at every boot.",
           action::RestartUnit{.unit = "nvidia-fabricmanager", .enables = true})
      .fix("If it stops again, read the reason.",
           "journalctl -b -u nvidia-fabricmanager | gpunode explain -");
  if (node->fabric->manager_version.empty() && manager == nullptr) {
    FixStep step = install_fabric_manager(node);
    step.text = "If there is no such unit: " + step.text;
    draft.fix(step);
  }
}

void gpu_modes(const Node& node, const Gpu& gpu, Findings& out) {
  const std::string subject = subject_of(gpu);
  if (gpu.mig_enabled == true && gpu.mig_instances.known() && gpu.mig_instances->empty() &&
      !has(node->agent->on_demand, gpu.uuid) && !has(node->agent->published, gpu.uuid)) {
    // A container sees only the instances that it was given.
    if (node->system->confined && !node.inside()) {
      out.unchecked("mig", subject + ": its instances may be hidden from gpunode's own container or job");
    } else if (is_held_back(*node, gpu)) {
      out.unchecked("mig", subject + ": gpunode's agent is changing its instances");
    } else {
      out.raise("mig-without-instances", subject,
                "a GPU is in MIG mode and has no instances, so nothing can run on it")
          .seen(subject,
                node.inside() ? "MIG is on; this container sees no instance" : "MIG is on; no instances")
          .fill("gpu", gpu.address);
    }
  }
  if (gpu.mig_instances.is_unreadable() && gpu.mig_enabled == true)
    out.unchecked("mig", subject + ": " + gpu.mig_instances.reason());
  const bool is_for_mps =
      std::ranges::any_of(*node->mps, [&](const MpsRecord& one) { return is_for_gpu(one, gpu); });
  if ((gpu.compute_mode == nvml::kComputeExclusiveProcess && !is_for_mps) ||
      gpu.compute_mode == nvml::kComputeProhibited) {
    const bool prohibited = gpu.compute_mode == nvml::kComputeProhibited;
    Draft& draft = out.raise("compute-mode-exclusive", subject,
                             prohibited ? "a GPU admits no CUDA program"
                                        : "a GPU admits one process at a time; a second gets CUDA error 46")
                       .seen(subject, fmt::format("compute mode {}; {} on it",
                                                  prohibited ? "Prohibited" : "Exclusive_Process",
                                                  count_of(gpu.processes->size(), "process")));
    if (prohibited)
      draft.as(Severity::warning)
          .fix("Unless that is intended, go back to the default mode.",
               "sudo nvidia-smi -i <gpu> -c DEFAULT");
    draft.fill("gpu", gpu.address);
  }
  if (gpu.licensed == false) {
    out.raise("vgpu-unlicensed", subject,
              "a virtual GPU has no licence, so it is slowed down and may refuse CUDA")
        .seen(subject, "licence status: unlicensed");
  }
}

// The evidence that the combination's second component is on the node; "" if there is none.
std::string second_component(const Node& node, std::string_view component) {
  const Process* exporter = find_service(*node->services, "dcgm-exporter");
  if (exporter == nullptr) exporter = find_service(*node->services, "nv-hostengine");
  const auto with_mig =
      std::ranges::count_if(node->driver.gpus, [](const Gpu& gpu) { return gpu.mig_enabled == true; });
  if (exporter != nullptr && (component == "dcgm" || (component == "mig" && with_mig > 0)))
    return fmt::format("{} runs (pid {})", exporter->name, exporter->pid);
  if (component == "mixed-mig" && with_mig > 0 && std::cmp_less(with_mig, node->driver.gpus.size()))
    return "MIG is on for some GPUs only";
  if (component == "wsl-555" && node->system->wsl && Version(node.driver_version()).first() >= 555)
    return "WSL, with driver " + node.driver_version();
  if (component == "cgroup-v2" && node->system->cgroup_v2) return "cgroup v2";
  return component == "rootless" && node.kind().rootless ? "rootless containers" : "";
}

// Describes the node's driver or toolkit if it is the combination's first component; else "".
std::string first_component(const Node& node, const Combination& combination) {
  if (combination.toolkit_from.known()) {
    const Version toolkit(node->toolkit->version);
    return toolkit >= combination.toolkit_from && toolkit <= combination.toolkit_to
               ? "NVIDIA Container Toolkit " + node->toolkit->version
               : "";
  }
  const Version driver(node.module_version());
  if (driver < combination.driver_from || driver > combination.driver_to) return {};
  for (const ProcGpu& gpu : node->driver_proc->gpus) {
    const bool module_fits = combination.module.empty() ||
                             (combination.module == "open" ? node.open_module() == true
                                                           : gpu.uses_gsp && node.open_module() == false);
    if (module_fits && contains(gpu.model, combination.gpu)) {
      return fmt::format("{} module {} on {}", node.open_module() == true ? "open" : "proprietary",
                         node.module_version(), gpu.model);
    }
  }
  return {};
}

void combinations(const Node& node, Findings& out) {
  for (const Combination& combination : bad_combinations()) {
    const std::string first = first_component(node, combination);
    const std::string other = first.empty() ? "" : second_component(node, combination.with);
    // A note about a whole branch would show on every other node, and be ignored.
    const bool is_specific = combination.driver_from == combination.driver_to &&
                             combination.toolkit_from == combination.toolkit_to;
    if (first.empty() || (other.empty() && !is_specific)) continue;
    Draft& draft = out.raise("known-bad-combination", "", fmt::format("{}: {}", first, combination.symptom))
                       .as(other.empty() ? Severity::info : Severity::warning)
                       .seen(std::string(combination.source), "reports this for " + first)
                       .fix(std::string(combination.remedy));
    if (!other.empty()) draft.seen("this node", other);
  }
}

}  // namespace

void check_driver_state(const Node& node, Findings& out) {
  fabric(node, out);
  for (const Gpu& gpu : node->driver.gpus) gpu_modes(node, gpu, out);
  combinations(node, out);
}

}  // namespace gpunode
