#include <algorithm>

#include "base/format.h"
#include "diagnose/advice.h"
#include "diagnose/rules.h"
#include "driver/nvml_api.h"

namespace gpunode {
namespace {

std::string sysfs_of(const PciDevice& device) { return "/sys/bus/pci/devices/" + device.address; }

void no_gpu(const Node& node, Findings& out) {
  if (!node->pci->gpus.empty() || node.may_have_gpus()) return;
  out.raise("no-gpu", "", "this machine has no NVIDIA GPU")
      .seen("/sys/bus/pci/devices", "no display or 3D controller of vendor 10de");
}

Draft& raise_lost(const Node& node, Findings& out, const std::string& subject) {
  return out.raise("gpu-fell-off-bus", subject, "a GPU has fallen off the PCI bus")
      .fix(drain(node, "gpu-fell-off-bus"))
      .fix("Reboot. If the GPU is still missing, power the node off and on.", action::Reboot{})
      .fix(
          "If it happens again, check power cables, seating, cooling and firmware, then have the GPU "
          "replaced.");
}

void fell_off_bus(const Node& node, Findings& out) {
  constexpr int kFellOffXid = 79;
  for (const KernelEvent* one : node.events()) {
    if (one->kind == EventKind::fell_off_bus || (one->kind == EventKind::xid && one->code == kFellOffXid)) {
      raise_lost(node, out, one->gpu).seen(node.source_of(*one), one->text);
    }
  }
  for (const Gpu& gpu : node->driver.gpus) {
    if (gpu.fault && gpu.fault->is_error(nvml::kGpuIsLost))
      raise_lost(node, out, subject_of(gpu)).seen(subject_of(gpu), describe(*gpu.fault));
  }
  if (const auto& fault = node->driver.fault; fault && fault->is_error(nvml::kGpuIsLost))
    raise_lost(node, out, "").seen("NVML", describe(*fault));
  for (const PciDevice& device : node->pci->gpus) {
    // A GPU that is handed to a virtual machine, or that nothing drives, may be powered down.
    if (device.silent && !is_passed_through(device) && !node.answers(device.address)) {
      raise_lost(node, out, device.address)
          .seen(sysfs_of(device) + "/config", "reads as all ones: the device does not answer");
    }
  }
}

void bar_unassigned(const Node& node, Findings& out) {
  for (const PciDevice& device : node->pci->gpus) {
    if (node.answers(device.address) || is_passed_through(device) || device.virtual_function) continue;
    const KernelEvent* refusal = node.find_event(EventKind::bar_invalid, device.address);
    const bool fails = device.driver.empty() || node.is_unusable(device);
    if (!fails || (refusal == nullptr && device.unassigned_bars.empty())) continue;
    Draft& draft = out.raise("pci-bar-unassigned", device.address,
                             "the firmware gave a GPU no PCI address space, so the driver cannot use it");
    if (refusal != nullptr) draft.seen(node.source_of(*refusal), refusal->text);
    if (!device.unassigned_bars.empty())
      draft.seen(sysfs_of(device) + "/resource", "no address for " + join(device.unassigned_bars));
  }
}

// The fallback for a GPU that cannot be used, when no other rule knows why.
void init_failed(const Node& node, Findings& out) {
  const auto raise = [&](const std::string& subject) -> Draft& {
    return out.raise("gpu-init-failed", subject, "the driver is loaded, and could not start a GPU");
  };
  for (const PciDevice& device : node->pci->gpus) {
    if (!node.is_unusable(device)) continue;
    Draft& draft = raise(device.address);
    for (const EventKind kind : {EventKind::init_failed, EventKind::power_cables}) {
      if (const KernelEvent* one = node.find_event(kind, device.address))
        draft.seen(node.source_of(*one), one->text);
    }
    const Gpu* gpu = node.find_gpu(device.address);
    if (gpu != nullptr && gpu->fault) {
      draft.seen(device.address, describe(*gpu->fault));
    } else if (device.driver.empty()) {
      draft.seen(sysfs_of(device), "no driver is bound to it");
    } else if (node->driver.answered()) {
      draft.seen(sysfs_of(device), fmt::format("on the bus, and not among NVML's {}",
                                               count_of(node->driver.gpus.size(), "GPU")));
    }
  }
  for (const Gpu& gpu : node->driver.gpus) {
    // If the PCI bus could be read, the loop above has covered this GPU.
    const bool has_no_handle = gpu.fault && gpu.fault->is_error(nvml::kUnknownError) && !node->pci.known() &&
                               !node->system->confined;
    if (gpu.fault && (has_no_handle || gpu.fault->is_error(nvml::kInsufficientPower)))
      raise(subject_of(gpu)).seen(subject_of(gpu), describe(*gpu.fault));
  }
}

void memory_health(const Node& node, const Gpu& gpu, Findings& out) {
  const std::string subject = subject_of(gpu);
  const GpuMemoryHealth& memory = gpu.memory;
  const char* lasting_damage = memory.remap_failed == true   ? "row remapping has failed"
                               : memory.unrepairable == true ? "it has memory that cannot be repaired"
                               : memory.sram_threshold_exceeded == true
                                   ? "its SRAM error threshold is exceeded"
                                   : nullptr;
  if (lasting_damage != nullptr) {
    out.raise("gpu-memory-ecc-fault", subject, "a GPU could not take damaged memory out of use")
        .seen(subject, lasting_damage)
        .fix(drain(node, "gpu-memory-ecc-fault"))
        .fix("Have the GPU replaced: a reset does not mend this. The vendor will ask for this report.",
             "sudo nvidia-bug-report.sh");
  } else if (memory.uncorrected.value_or(0) > 0) {
    out.raise("gpu-memory-ecc-fault", subject, "a GPU's memory has had errors that ECC could not correct")
        .seen(subject,
              count_of(memory.uncorrected.value_or(0), "uncorrected error") + " since the driver loaded")
        .fix(drain(node, "gpu-memory-ecc-fault"))
        .fix("A reset needs every device closed. Stop what this lists.", "sudo gpunode ps --holders")
        .fix("Reset the GPU.", action::ResetGpu{})
        .fix("Run doctor again. If remapping has failed, have the GPU replaced.")
        .fill("gpu", gpu.address);
  }
  for (const auto& [is_pending, what] :
       {std::pair(memory.remap_pending, "a row remapping"),
        std::pair(memory.retirement_pending, "a page retirement"),
        std::pair(memory.repair_pending, "the repair of a memory channel or a TPC")}) {
    if (is_pending != true) continue;
    out.raise("gpu-reset-pending", subject, "a GPU waits for a reset to take damaged memory out of use")
        .seen(subject, fmt::format("{} is pending", what))
        .fill("gpu", gpu.address);
  }
}

void clock_health(const Gpu& gpu, Findings& out) {
  const std::string subject = subject_of(gpu);
  const uint64_t reasons = gpu.clock_reasons.value_or(0);
  const bool at_threshold = gpu.celsius && gpu.slowdown_celsius > 0U && gpu.celsius >= gpu.slowdown_celsius;
  // Some cards show the software reason while idle.
  const bool capped_under_load = (reasons & nvml::kReasonSoftwareThermal) != 0 && gpu.utilization > 0U;
  if ((reasons & nvml::kReasonHardwareThermal) != 0 || at_threshold || capped_under_load) {
    std::string observed = fmt::format("clock reasons {:#x}", reasons);
    if (gpu.celsius) observed += fmt::format("; {} °C", *gpu.celsius);
    if (gpu.slowdown_celsius)
      observed += fmt::format("; its slowdown threshold is {} °C", *gpu.slowdown_celsius);
    out.raise("gpu-thermal-slowdown", subject, "a GPU is slowed down by heat").seen(subject, observed);
  }
  if ((reasons & nvml::kReasonPowerBrake) != 0) {
    out.raise("gpu-power-brake", subject, "the server's power brake is slowing a GPU down")
        .seen(subject, fmt::format("clock reasons {:#x} include the power brake", reasons));
  }
}

}  // namespace

void check_hardware(const Node& node, Findings& out) {
  no_gpu(node, out);
  fell_off_bus(node, out);
  bar_unassigned(node, out);
  init_failed(node, out);
  for (const Gpu& gpu : node->driver.gpus) {
    memory_health(node, gpu, out);
    clock_health(gpu, out);
  }
}

}  // namespace gpunode
