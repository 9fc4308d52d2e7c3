#include "diagnose/node.h"

#include <algorithm>

#include "base/format.h"
#include "base/version.h"
#include "driver/nvml_api.h"
#include "knowledge/compatibility.h"
#include "knowledge/xids.h"
#include "runtimes/pods.h"

namespace gpunode {
namespace {

// "GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
bool clears_recovery(const KernelEvent& event) {
  return event.code == kRecoveryXid && contains(cut(event.text, " to ").second, "(None)");
}

bool is_injected_without_handler(const ExaminedContainer& one) {
  return one.view.known() && is_injected(*one.view) && one.container.handler &&
         !is_nvidia_binary(*one.container.handler);
}

bool logged_no_driver(const ExaminedContainer& examined) {
  return std::ranges::any_of(examined.errors, [](const LoggedError& error) {
    return has(error.causes, "driver-libs-not-injected");
  });
}

PlacedPorts place_ports_of(const Snapshot& snapshot) {
  Strings were_up = snapshot.network->were_up;
  for (const KernelEvent& one : *snapshot.kernel_log) {
    if (one.kind == EventKind::link_up && !one.unverified) were_up.push_back(one.gpu + "/1");
  }
  return place_ports(snapshot.network->adapters, snapshot.pci->gpus, were_up);
}

}  // namespace

Node::Node(const Snapshot& snapshot)
    : snapshot_(&snapshot),
      kind_(kind_of_node(snapshot)),
      inside_(is_inside_container(*snapshot.system, *snapshot.engines)),
      module_version_(snapshot.driver_proc.known() ? snapshot.driver_proc->version
                                                   : snapshot.module->version),
      injects_without_handler_(std::ranges::any_of(*snapshot.containers, is_injected_without_handler)),
      ports_(place_ports_of(snapshot)) {
  for (const std::string& version :
       {module_version_, snapshot.driver.version, snapshot.driver_files->version()}) {
    if (driver_version_.empty()) driver_version_ = version;
  }
  select_events();
}

void Node::select_events() {
  log_ = standing_events(*snapshot_);
  int64_t loaded_at = 0;
  std::map<std::string, int64_t> recovered_at;
  for (const KernelEvent& one : log_) {
    if (one.kind == EventKind::driver_loaded) loaded_at = one.line;
    if (one.kind != EventKind::xid || one.code != kRecoveryXid) continue;
    // A reset leaves no message, but the driver then asks for no recovery any more.
    const Gpu* gpu = find_gpu(one.gpu);
    if (clears_recovery(one) || (gpu != nullptr && gpu->recovery_action == 0U))
      recovered_at[one.gpu] = one.line;
  }
  const bool some_unbound = std::ranges::any_of(
      snapshot_->pci->gpus, [](const PciDevice& device) { return device.driver.empty(); });
  for (const KernelEvent& one : log_) {
    // The driver probes GPUs before it announces itself, so a refusal stands while the GPU is unbound.
    const PciDevice* device = find_device(one.gpu);
    const bool unbound = one.gpu.empty() ? some_unbound : device != nullptr && device->driver.empty();
    const bool refusal = unbound && one.kind != EventKind::xid && one.kind != EventKind::api_mismatch;
    const auto recovery = recovered_at.find(one.gpu);
    const bool recovered = recovery != recovered_at.end() && one.line <= recovery->second;
    const bool after_load = one.line >= loaded_at || !snapshot_->module->loaded;
    if ((after_load || refusal) && !recovered) (one.unverified ? unverified_ : events_).push_back(&one);
  }
}

std::optional<bool> Node::open_module() const {
  return snapshot_->driver_proc.known() ? snapshot_->driver_proc->open : snapshot_->module->open;
}

std::string Node::driver_cuda() const {
  if (snapshot_->driver.cuda_version) return cuda_version_text(*snapshot_->driver.cuda_version);
  const int64_t newest = newest_cuda_for(Version(driver_version_));
  return newest > 0 ? std::to_string(newest) : "";
}

bool Node::has_just_booted() const {
  constexpr int64_t kSettlingSeconds = 300;
  const System& system = *snapshot_->system;
  return system.now > system.boot_time && system.now - system.boot_time < kSettlingSeconds;
}

bool Node::hosts_vgpus() const {
  return std::ranges::any_of(snapshot_->driver.gpus,
                             [](const Gpu& gpu) { return gpu.virtualization == nvml::kVirtualizationHost; });
}

bool Node::may_have_gpus() const {
  const Snapshot& s = *snapshot_;
  const bool elsewhere = !s.pci.known() || s.system->wsl || s.system->tegra || !s.driver.gpus.empty();
  return elsewhere || !std::ranges::all_of(s.pci->gpus, is_passed_through);
}

const KernelEvent* Node::find_event(EventKind kind, std::string_view address) const {
  const auto found = std::find_if(events_.rbegin(), events_.rend(), [&](const KernelEvent* one) {
    return one->kind == kind && (address.empty() || one->gpu.empty() || one->gpu == address);
  });
  return found != events_.rend() ? *found : nullptr;
}

std::string Node::source_of(const KernelEvent& event) const {
  std::string source = event.source.empty() ? "kernel log" : event.source;
  if (event.remembered) source = "remembered by gpunode";
  const System& system = *snapshot_->system;
  const int64_t since_boot = event.since_boot.value_or(-1);
  const bool in_this_boot =
      event.source.empty() && system.boot_time > 0 && since_boot >= 0 && since_boot <= system.now;
  const int64_t time = event.time.value_or(in_this_boot ? system.boot_time + since_boot : -1);
  if (time >= 0 && time <= system.now) source += fmt::format(", {} ago", format_duration(system.now - time));
  return event.count > 1 ? fmt::format("{}, {} times", source, event.count) : source;
}

const Gpu* Node::find_gpu(std::string_view address) const {
  const auto found = std::ranges::find(snapshot_->driver.gpus, address, &Gpu::address);
  return found != snapshot_->driver.gpus.end() && !address.empty() ? &*found : nullptr;
}

const PciDevice* Node::find_device(std::string_view address) const {
  const auto found = std::ranges::find(snapshot_->pci->gpus, address, &PciDevice::address);
  return found != snapshot_->pci->gpus.end() ? &*found : nullptr;
}

bool Node::answers(std::string_view address) const {
  const Gpu* gpu = find_gpu(address);
  return gpu != nullptr && !gpu->fault;
}

bool Node::is_unusable(const PciDevice& device) const {
  const Snapshot& s = *snapshot_;
  const bool excluded = std::ranges::any_of(
      s.driver_proc->gpus, [&](const ProcGpu& gpu) { return gpu.excluded && gpu.address == device.address; });
  if (!s.module->loaded || excluded || device.virtual_function || answers(device.address)) return false;
  if (device.driver != "nvidia") return device.driver.empty();
  const KernelEvent* failure = find_event(EventKind::init_failed, device.address);
  if (failure != nullptr) return true;
  // A container or a job may simply not have been given this GPU.
  if (s.system->confined || kind_.nested) return false;
  if (const Gpu* gpu = find_gpu(device.address))
    return gpu->fault && gpu->fault->is_error(nvml::kUnknownError);
  return s.driver.answered() &&
         std::ranges::none_of(s.driver.gpus,
                              [](const Gpu& gpu) { return gpu.address.empty() && !gpu.fault; }) &&
         std::ranges::none_of(s.driver.gpus, [](const Gpu& gpu) {
           return gpu.address.empty() && gpu.fault && gpu.fault->code != nvml::kUnknownError;
         });
}

const Engine* Node::engine_of(const Container& container) const {
  const Engine* found = nullptr;
  for (const Engine& engine : *snapshot_->engines) {
    const bool same_kind = engine.kind == container.owner.engine;
    const bool fits =
        container.owner.is_pod()
            ? engine.serves_kubernetes && (same_kind || container.owner.engine == EngineKind::unknown)
            : same_kind;
    if (fits && (found == nullptr || (engine.flavour == Flavour::rootless) == container.rootless))
      found = &engine;
  }
  return found;
}

bool Node::plugin_uses_cdi() const {
  const Strings& strategies = snapshot_->device_plugin->list_strategies;
  return !strategies.empty() &&
         std::ranges::all_of(strategies, [](const std::string& name) { return name.starts_with("cdi"); });
}

bool Node::asks_through_cdi(const Container& container) const {
  const bool by_plugin = container.delivery == Delivery::unknown
                             ? plugin_uses_cdi() && !container.allocated.empty()
                             : container.delivery == Delivery::cdi;
  return by_plugin || !container.cdi_devices.empty();
}

bool Node::stopped_for_lack_of_driver(const ExaminedContainer& examined) const {
  const Container& container = examined.container;
  if (!container.owner.is_pod() || is_nvidia_binary(container.handler.value_or(""))) return false;
  // A deleted pod's logs stay for a while, and would still tell of the fault that deleting it mended.
  if (!container.sandbox_started && !snapshot_->target.is_named()) return false;
  // A handler plays no part where CDI or the plugin itself brings the driver.
  if (asks_through_cdi(container) || container.delivery == Delivery::direct ||
      snapshot_->driver_files->layout == DriverLayout::gke)
    return false;
  if (!examined.errors.empty() || !container.wants_gpu) return logged_no_driver(examined);
  // It has logged nothing of note, so only its sandbox speaks.
  const bool maybe_by_cdi = container.delivery == Delivery::unknown && !snapshot_->cdi_specs->empty();
  return container.handler && container.sandbox_started && !maybe_by_cdi && !injects_without_handler_;
}

bool Node::lacks_driver(const ExaminedContainer& examined) const {
  if (!expects_gpu(examined)) return false;
  if (examined.view.is_absent()) return stopped_for_lack_of_driver(examined);
  const ContainerView& view = *examined.view;
  return examined.view.known() && (view.own_root || examined.is_self) && !is_injected(view);
}

std::vector<const ExaminedContainer*> Node::lacking_driver(const Engine& engine) const {
  std::vector<const ExaminedContainer*> lacking;
  for (const ExaminedContainer& examined : *snapshot_->containers) {
    if (engine_of(examined.container) == &engine && lacks_driver(examined)) lacking.push_back(&examined);
  }
  return lacking;
}

std::string subject_of(const ExaminedContainer& examined) {
  const Owner& owner = examined.container.owner;
  if (examined.is_self) return "this container";
  const bool plain = owner.container_id.empty() && !owner.is_pod() && owner.slurm_job.empty();
  return plain ? fmt::format("pid {}", examined.container.pid.value_or(0)) : owner.label();
}

std::string describe(const ExaminedContainer& examined) {
  const Owner& owner = examined.container.owner;
  if (owner.is_pod()) return "pod " + owner.label();
  return (owner.container_id.empty() ? "" : "container ") + subject_of(examined);
}

bool is_geforce(const Gpu& gpu) {
  return gpu.brand == nvml::kBrandGeForce || gpu.brand == nvml::kBrandTitan || contains(gpu.name, "GeForce");
}

bool expects_gpu(const ExaminedContainer& examined) {
  const Container& container = examined.container;
  const Strings visible = container.visible_devices();
  // Enroot acts on this variable alone, whatever Slurm allocated.
  if (container.owner.engine == EngineKind::enroot) return container.wants_gpu && !visible.empty();
  if (container.wants_gpu) return true;
  // From inside, the request shows only as a list of devices; "all" comes with every CUDA image.
  if (examined.is_self)
    return !visible.empty() && (!has(visible, "all") || !container.variable("SLURM_JOB_GPUS").empty());
  return is_gpu_system_pod(container.owner.pod_name) && (!container.pid || !visible.empty());
}

size_t count_gpu_nodes(const ContainerView& view) {
  return static_cast<size_t>(std::ranges::count_if(
      view.nodes, [](const DeviceNode& node) { return node.is_gpu() || node.path == "/dev/dxg"; }));
}

bool is_injected(const ContainerView& view) {
  const auto is_real = [](const Fact<LibraryPick>& pick) {
    return pick.known() && !pick->stub && !pick->compat;
  };
  const bool mounted =
      std::ranges::any_of(view.copies, &DriverCopy::mounted) || (is_real(view.cuda) && view.cuda->mounted);
  const bool has_library = !view.copies.empty() || is_real(view.cuda) || is_real(view.nvml);
  return mounted || (has_library && count_gpu_nodes(view) > 0);
}

}  // namespace gpunode
