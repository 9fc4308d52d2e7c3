#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/driver_limits.h"
#include "driver/nvml_api.h"

// Faults of a kernel module that is loaded.
namespace gpunode {
namespace {

void gsp_failure(const Node& node, Findings& out) {
  for (const KernelEvent* one : node.events()) {
    const bool at_work = one->kind == EventKind::xid && (one->code == 119 || one->code == 120);
    // A later start may have succeeded.
    const bool all_answer =
        node->driver.answered() &&
        std::ranges::none_of(node->pci->gpus, [&](const PciDevice& gpu) { return node.is_unusable(gpu); });
    const bool at_start =
        one->kind == EventKind::gsp_failed && (one->gpu.empty() ? !all_answer : !node.answers(one->gpu));
    if (!at_work && !at_start) continue;
    Draft& draft = out.raise("gsp-firmware-failure", one->gpu,
                             at_work ? "a GPU's GSP firmware stopped answering the driver"
                                     : "a GPU's GSP firmware did not start")
                       .seen(node.source_of(*one), one->text);
    if (contains(one->text, "No firmware image") || contains(one->text, "error -2") ||
        contains(one->text, "(0x61:")) {
      draft.cured_by(Cure::person)
          .fix(fmt::format("Install the firmware of driver {0}, which belongs in /lib/firmware/nvidia/{0}.",
                           node.driver_version()))
          .fix(rebuild_initramfs(node));
    }
    add_holders(draft, node);
    draft.fix(drain(node, "gsp-firmware-failure"))
        .fix("Stop whatever holds the devices, then reboot. Reinstalling the driver is not needed.",
             action::Reboot{})
        .fix("If it happens again, move to the newest release of the driver branch.");
    if (node.open_module() == false && at_work) {
      draft.fix("Until then, the proprietary module can do without GSP.",
                "echo 'options nvidia NVreg_EnableGpuFirmware=0' | sudo tee /etc/modprobe.d/nvidia-gsp.conf");
    }
  }
}

void driver_hung(const Node& node, Findings& out) {
  const auto judge = [&](const std::optional<DriverFault>& fault, const std::string& subject,
                         const char* source) {
    if (!fault || fault->kind == FaultKind::left_out || fault->kind == FaultKind::unfinished ||
        (fault->kind == FaultKind::error && fault->code != nvml::kTimeout))
      return;
    const bool crashed = fault->kind == FaultKind::crashed;
    Draft& draft =
        out.raise("driver-hung", subject,
                  crashed ? "the driver crashed the process that called it" : "the driver does not answer")
            .seen(subject.empty() ? source : subject, describe(*fault));
    add_holders(draft, node);
    if (fault->kind == FaultKind::hung && !fault->unkillable &&
        fault->silent_seconds < kSilenceToActOn.count()) {
      draft.fix("Rule out a driver that is only very slow, as it can be without persistence mode.",
                "sudo gpunode doctor --timeout 120");
    }
    if (crashed)
      draft.fix("See whether NVIDIA's own tool crashes too. If it does not, this is a fault of gpunode's.",
                "nvidia-smi -q");
    draft.fix(drain(node, "driver-hung"))
        .fix(crashed ? "Reboot. If it still crashes, install the driver again."
                     : "Reboot. A process that is stuck in the driver cannot be killed.",
             action::Reboot{});
  };
  judge(node->driver.fault, "", "NVML");
  if (!node->driver.cuda_waits_for_fabric()) judge(node->driver.cuda_fault, "", "CUDA");
  for (const Gpu& gpu : node->driver.gpus) judge(gpu.fault, subject_of(gpu), "NVML");
}

// nvidia-modprobe creates the nodes and loads nvidia_uvm on first use, but not for a program in a container.
Severity severity_of_on_demand_part(const Node& node) {
  const bool some_lacks_them = std::ranges::any_of(*node->containers, [](const ExaminedContainer& one) {
    return one.view.known() && one.view->find_copy("libcuda") != nullptr &&
           find_node(one.view->nodes, "/dev/nvidia-uvm") == nullptr;
  });
  const bool is_in_container =
      some_lacks_them || node.inside() || node.kind().nested || !node->launchers->lxc_guests.empty();
  return node->module->has_modprobe_helper != false && !is_in_container ? Severity::info : Severity::error;
}

void uvm_not_loaded(const Node& node, Findings& out) {
  if (node->module->uvm_loaded || node.hosts_vgpus()) return;
  const Severity severity = severity_of_on_demand_part(node);
  out.raise("uvm-not-loaded", "", "nvidia_uvm is not loaded, and CUDA cannot start without it")
      .as(severity)
      .seen("/proc/modules", "nvidia, and no nvidia_uvm")
      .note(severity == Severity::info
                ? fmt::format("nvidia-modprobe loads it for the first CUDA program on the node itself{}.",
                              node.kind().workstation ? "" : "; a container that comes first can fail")
                : "");
}

void device_nodes(const Node& node, Findings& out) {
  if (node.inside() || !node->module->nodes.known()) return;
  Strings needed = {"/dev/nvidiactl"};
  for (const ProcGpu& gpu : node->driver_proc->gpus) {
    const PciDevice* device = node.find_device(gpu.address);
    const bool is_ours = !gpu.excluded && (device == nullptr || device->driver == "nvidia");
    if (gpu.minor_number && is_ours) add_once(needed, device_file_of(gpu.minor_number));
  }
  if (node->module->uvm_loaded) needed.emplace_back("/dev/nvidia-uvm");
  const auto find = [&](const std::string& path) {
    const DeviceNode* own = find_node(*node->module->nodes, path);
    return own != nullptr ? own : find_node(node->driver_files->nodes, path);
  };
  Strings missing;
  std::ranges::copy_if(needed, std::back_inserter(missing),
                       [&](const std::string& path) { return find(path) == nullptr; });
  // A guest is often given only some of the GPUs.
  if (node.kind().nested && std::ranges::any_of(*node->module->nodes, &DeviceNode::is_gpu))
    std::erase_if(missing, [](const std::string& path) { return DeviceNode{.path = path}.is_gpu(); });
  if (!missing.empty()) {
    out.raise("device-nodes-missing", "", "the driver is loaded, and some of its device nodes do not exist")
        .as(severity_of_on_demand_part(node))
        .note(node.kind().nested ? "The guest's configuration on the host must also bind each of them." : "")
        .seen("/dev", "no " + join(missing));
  }
  const DeviceNode* uvm = find("/dev/nvidia-uvm");
  const auto live = node->module->majors.find("nvidia-uvm");
  if (uvm != nullptr && live != node->module->majors.end() && uvm->major_number != live->second) {
    out.raise("device-nodes-missing", "", "/dev/nvidia-uvm is left over from an earlier load of the module")
        .seen("/dev/nvidia-uvm",
              fmt::format("major {}, and {} in /proc/devices", uvm->major_number, live->second))
        .fix("Make it again. Its major changes, so never create it with a fixed one.",
             action::CreateDeviceNodes{.nodes = action::DeviceNodeSet::stale_uvm});
  }
}

void cuda_start(const Node& node, Findings& out) {
  constexpr unsigned kInitializationError = 3;
  constexpr unsigned kUnknown = 999;
  const unsigned status = node->driver.cuda_status.value().value_or(0);
  if (status == 0) return;  // it started, or was not tried
  const std::string observed = describe({.kind = FaultKind::error, .call = "cuInit", .code = status});
  constexpr unsigned kFirstOfMps = 805;
  constexpr unsigned kLastOfMps = 810;
  if (status >= kFirstOfMps && status <= kLastOfMps)
    return out.unchecked("cuda", observed + ", which is about MPS and says nothing of the GPUs");
  constexpr unsigned kNoDevice = 100;
  const auto awaits_claim = [&](const Gpu& gpu) {
    return has(node->agent->on_demand, gpu.uuid) && gpu.mig_instances->empty();
  };
  const std::vector<Gpu>& gpus = node->driver.gpus;
  if (status == kNoDevice && !gpus.empty() && std::ranges::all_of(gpus, awaits_claim)) return;
  // From a pod that mounts the node, CUDA opens that pod's devices, not the node's.
  if (node->system->confined && !node.inside() && status != DriverState::kCudaNotReady)
    return out.unchecked("cuda", observed + " from gpunode's own container or job");
  const KernelEvent* resume = node.find_event(EventKind::resumed);
  const KernelEvent* reload = node.find_event(EventKind::uvm_loaded);
  // From driver 570.133.07 on, nvidia_uvm loads without a message.
  const bool reloaded =
      resume != nullptr &&
      (reload != nullptr ? reload->line > resume->line
                         : resume->since_boot &&
                               node->module->uvm_loaded_by > node->system->boot_time + *resume->since_boot);
  Draft* draft = nullptr;
  if (status == kUnknown && resume != nullptr && !reloaded) {
    draft =
        &out.raise("uvm-broken-after-suspend", "", "CUDA has not worked since the machine woke from suspend")
             .seen(node.source_of(*resume), resume->text);
  } else if (status == kInitializationError && node->module->hmm_disabled != true &&
             (node.open_module() == true || node->module->hmm_disabled == false)) {
    draft = &out.raise("uvm-hmm-init-failure", "",
                       "NVML works and CUDA does not start, as happens when nvidia_uvm's HMM clashes with "
                       "the kernel")
                 .seen("nvidia_uvm", "uvm_disable_hmm is off");
  } else {
    draft = &out.raise("cuda-init-failed", "", "NVML works, and CUDA does not start");
  }
  if (node->system->wsl) draft->fix("Update the NVIDIA driver in Windows, then run `wsl --shutdown` there.");
  add_holders(draft->seen(node->driver_files->cuda, observed), node);
}

}  // namespace

void check_running_module(const Node& node, Findings& out) {
  gsp_failure(node, out);
  driver_hung(node, out);
  cuda_start(node, out);
  if (!node->module->loaded || !node.may_have_gpus()) return;
  uvm_not_loaded(node, out);
  device_nodes(node, out);
}

}  // namespace gpunode
