#include "driver/gpu_reader.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>

#include "base/format.h"

namespace gpunode {
namespace {

using nvml::kSuccess;
using nvml::Wide;

constexpr unsigned kMaxProcesses = 16384;
constexpr unsigned kLinksOfOlderGpus = 18;
constexpr unsigned kMaxMigDevices = 64;

template <size_t Size>
std::string text_of(const std::array<char, Size>& buffer) {
  return {buffer.begin(), std::ranges::find(buffer, '\0')};
}

std::string address_of(const nvml::PciInfo& pci) {
  const std::string bus_id = text_of(pci.bus_id);
  const std::string_view function = cut(bus_id, ".").second;
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.domain, pci.bus, pci.device,
                     function.empty() ? "0" : function);
}

// A board whose fabric stays inside the node has a cluster UUID of zeros.
std::string clique_of(const nvml::FabricInfo& fabric) {
  const bool is_zero = std::ranges::all_of(fabric.cluster, [](unsigned char byte) { return byte == 0; });
  if (is_zero || fabric.state != nvml::kFabricCompleted || fabric.status != kSuccess) return {};
  std::string uuid;
  for (const unsigned char byte : fabric.cluster) uuid += fmt::format("{:02x}", byte);
  for (const size_t place : {20U, 16U, 12U, 8U}) uuid.insert(place, 1, '-');
  return fmt::format("{}.{}", uuid, fabric.clique);
}

std::optional<bool> as_flag(std::optional<unsigned> value) {
  return value ? std::optional(*value != 0) : std::nullopt;
}
std::optional<unsigned> instance_id(unsigned id) { return id != UINT_MAX ? std::optional(id) : std::nullopt; }

}  // namespace

void GpuReader::record_status(const char* name, nvml::Status status) {
  constexpr std::array kOrdinary = {kSuccess,
                                    nvml::kNotSupported,
                                    nvml::kNotFound,
                                    nvml::kInsufficientSize,
                                    nvml::kFunctionNotFound,
                                    nvml::kDeprecated};
  constexpr std::array kFatal = {nvml::kGpuIsLost, nvml::kResetRequired, nvml::kTimeout,
                                 nvml::kInsufficientPower};
  if (std::ranges::count(kFatal, status) > 0) {
    gpu_.fault = DriverFault{.kind = FaultKind::error, .call = name, .code = status};
  } else if (const FailedCall failed{.call = name, .code = status};
             std::ranges::count(kOrdinary, status) == 0 &&
             std::ranges::count(gpu_.failed_calls, failed) == 0) {
    gpu_.failed_calls.push_back(failed);
  }
}

void GpuReader::ignore_unsupported(std::string_view of_function) {
  std::erase_if(gpu_.failed_calls, [&](const FailedCall& one) {
    return (of_function.empty() || one.call == of_function) &&
           (one.code == nvml::kInvalidArgument || one.code == nvml::kArgumentVersionMismatch);
  });
}

std::string GpuReader::get_text(const TextFunction& function, nvml::Device device) {
  std::array<char, nvml::kTextSize> buffer{};
  return call(function, device, buffer.data(), nvml::kTextSize) == kSuccess ? text_of(buffer) : "";
}

void GpuReader::read_identity() {
  const auto& handle = nvml_->nvmlDeviceGetHandleByIndex_v2;
  if (const nvml::Status status = call(handle, gpu_.index, &device_); status != kSuccess) {
    gpu_.fault = DriverFault{.kind = FaultKind::error, .call = handle.name, .code = status};
    gpu_.failed_calls.clear();
    return;
  }
  if (const auto pci = get<nvml::PciInfo>(nvml_->nvmlDeviceGetPciInfo_v3, device_))
    gpu_.address = address_of(*pci);
  gpu_.uuid = get_text(nvml_->nvmlDeviceGetUUID, device_);
  gpu_.name = get_text(nvml_->nvmlDeviceGetName, device_);
  gpu_.minor_number = get<unsigned>(nvml_->nvmlDeviceGetMinorNumber, device_);
  gpu_.brand = get<unsigned>(nvml_->nvmlDeviceGetBrand, device_);
  int first = 0;
  int second = 0;
  if (call(nvml_->nvmlDeviceGetCudaComputeCapability, device_, &first, &second) == kSuccess) {
    gpu_.compute_capability = fmt::format("{}.{}", first, second);
  }
}

void GpuReader::read_usage() {
  nvml::Memory2 memory{.version = nvml::kMemoryVersion2};
  const nvml::Status status = call(nvml_->nvmlDeviceGetMemoryInfo_v2, device_, &memory);
  ignore_unsupported(nvml_->nvmlDeviceGetMemoryInfo_v2.name);
  if (status == kSuccess) {
    gpu_.total_bytes = memory.total;
    gpu_.used_bytes = memory.used;
  } else if (const auto old = get<nvml::Memory>(nvml_->nvmlDeviceGetMemoryInfo, device_)) {
    gpu_.total_bytes = old->total;
    gpu_.used_bytes = old->used;
    gpu_.used_includes_reserved = true;
  } else {
    gpu_.shares_system_memory = status == nvml::kNotSupported;
  }
  if (const auto rates = get<nvml::Utilization>(nvml_->nvmlDeviceGetUtilizationRates, device_))
    gpu_.utilization = rates->gpu;
  read_mig();
  // In MIG mode, only a privileged user may read the whole GPU's memory, so that denial is not a failure.
  std::erase_if(gpu_.failed_calls, [&](const FailedCall& one) {
    return gpu_.mig_enabled == true && one.call.starts_with("nvmlDeviceGetMemoryInfo") &&
           one.code == nvml::kNoPermission;
  });
}

void GpuReader::read_sensors() {
  gpu_.celsius = get<unsigned>(nvml_->nvmlDeviceGetTemperature, device_, nvml::kTemperatureGpu);
  gpu_.milliwatts = get<unsigned>(nvml_->nvmlDeviceGetPowerUsage, device_);
  gpu_.limit_milliwatts = get<unsigned>(nvml_->nvmlDeviceGetEnforcedPowerLimit, device_);
}

void GpuReader::read_mig() {
  gpu_.mig_instances = Fact<std::vector<MigInstance>>::absent();
  unsigned current = 0;
  unsigned pending = 0;
  if (call(nvml_->nvmlDeviceGetMigMode, device_, &current, &pending) != kSuccess) return;
  gpu_.mig_enabled = current != 0;
  if (current == 0) return;
  gpu_.mig_instances = Fact<std::vector<MigInstance>>::unreadable("NVML did not list the MIG instances");
  const std::optional<unsigned> slots = get<unsigned>(nvml_->nvmlDeviceGetMaxMigDeviceCount, device_);
  if (!slots) return;
  std::vector<MigInstance> instances;
  for (unsigned slot = 0; slot < std::min(*slots, kMaxMigDevices); ++slot) {
    nvml::Device device = nullptr;
    const nvml::Status status = call(nvml_->nvmlDeviceGetMigDeviceHandleByIndex, device_, slot, &device);
    if (status == nvml::kNotFound) continue;
    if (status != kSuccess) return;
    mig_devices_.push_back(device);
    instances.push_back({.index = slot,
                         .uuid = get_text(nvml_->nvmlDeviceGetUUID, device),
                         .name = get_text(nvml_->nvmlDeviceGetName, device),
                         .gpu_instance = get<unsigned>(nvml_->nvmlDeviceGetGpuInstanceId, device),
                         .compute_instance = get<unsigned>(nvml_->nvmlDeviceGetComputeInstanceId, device)});
    if (const auto memory = get<nvml::Memory>(nvml_->nvmlDeviceGetMemoryInfo, device))
      instances.back().used_bytes = memory->used;
  }
  gpu_.mig_instances = std::move(instances);
}

std::optional<unsigned> GpuReader::read_field(unsigned id) {
  nvml::FieldValue field{.id = id};
  const bool has_value =
      call(nvml_->nvmlDeviceGetFieldValues, device_, 1, &field) == kSuccess && field.status == kSuccess;
  ignore_unsupported(nvml_->nvmlDeviceGetFieldValues.name);
  return has_value ? std::optional(static_cast<unsigned>(field.value)) : std::nullopt;
}

void GpuReader::read_health() {
  gpu_.serial = get_text(nvml_->nvmlDeviceGetSerial, device_);
  // It comes from the InfoROM, whose damage does not keep a GPU from working.
  std::erase_if(gpu_.failed_calls,
                [&](const FailedCall& one) { return one.call == nvml_->nvmlDeviceGetSerial.name; });
  gpu_.slowdown_celsius =
      get<unsigned>(nvml_->nvmlDeviceGetTemperatureThreshold, device_, nvml::kThresholdSlowdown);
  read_clock_reasons();
  gpu_.compute_mode = get<unsigned>(nvml_->nvmlDeviceGetComputeMode, device_);
  gpu_.persistence = as_flag(get<unsigned>(nvml_->nvmlDeviceGetPersistenceMode, device_));
  gpu_.virtualization = get<unsigned>(nvml_->nvmlDeviceGetVirtualizationMode, device_);
  if (gpu_.virtualization == nvml::kVirtualizationGuest) read_license();
  nvml::AddressingMode addressing{.version = nvml::kAddressingModeVersion};
  if (call(nvml_->nvmlDeviceGetAddressingMode, device_, &addressing) == kSuccess)
    gpu_.addressing_mode = addressing.value;
  ignore_unsupported(nvml_->nvmlDeviceGetAddressingMode.name);
  // Only the errors of these calls matter: a GPU that needs a reset fails them, and may answer all others.
  get<unsigned>(nvml_->nvmlDeviceGetFanSpeed, device_);
  get<unsigned>(nvml_->nvmlDeviceGetClockInfo, device_, nvml::kClockMultiprocessor);
  read_recovery_action();
  read_memory_health();
  read_links();
  read_fabric();
}

void GpuReader::read_recovery_action() {
  gpu_.recovery_action = read_field(nvml::kFieldRecoveryAction);
  if (gpu_.recovery_action) return;
  // Drivers before 570 have two flags in its place.
  if (read_field(nvml::kFieldResetRequired) > 0U) {
    gpu_.recovery_action = nvml::kRecoveryReset;
  } else if (read_field(nvml::kFieldDrainAndReset) > 0U) {
    gpu_.recovery_action = nvml::kRecoveryDrainAndReset;
  }
}

void GpuReader::read_topology() {
  for (const unsigned link : gpu_.links.nvlinks_up) {
    nvml::PciInfo peer{};
    if (call(nvml_->nvmlDeviceGetNvLinkRemotePciInfo_v2, device_, link, &peer) != kSuccess) break;
    gpu_.links.nvlink_peers.push_back(address_of(peer));
  }
  ignore_unsupported(nvml_->nvmlDeviceGetNvLinkRemotePciInfo_v2.name);
  std::vector<MigInstance>* instances = gpu_.mig_instances.if_known();
  for (size_t at = 0; instances != nullptr && at < instances->size(); ++at) {
    const auto has = get<nvml::Attributes>(nvml_->nvmlDeviceGetAttributes_v2, mig_devices_.at(at));
    if (!has) continue;
    (*instances)[at].shares = {{"memory", has->mebibytes},          {"multiprocessors", has->multiprocessors},
                               {"slices.gi", has->gpu_slices},      {"slices.ci", has->compute_slices},
                               {"engines.copy", has->copy_engines}, {"engines.decoder", has->decoders},
                               {"engines.encoder", has->encoders},  {"engines.jpeg", has->jpeg_engines},
                               {"engines.ofa", has->ofa_engines}};
  }
  if (instances != nullptr && !instances->empty()) read_mig_variants(*instances);
}

// Failures here are not recorded: only root may make these calls, and older drivers reject the profiles that
// newer ones have.
void GpuReader::read_mig_variants(std::vector<MigInstance>& instances) {
  const std::vector<FailedCall> failed_before = gpu_.failed_calls;
  std::map<unsigned, std::string> variants;  // by the profile's id
  for (unsigned kind = 0; kind < nvml::kMaxMigProfiles; ++kind) {
    nvml::InstanceProfile profile{.version = nvml::kInstanceProfileVersion2};
    if (call(nvml_->nvmlDeviceGetGpuInstanceProfileInfoV, device_, kind, &profile) != kSuccess) continue;
    variants[profile.id] = cut(text_of(profile.name), "gb").second;  // "MIG 1g.10gb+me"
  }
  for (MigInstance& instance : instances) {
    if (!instance.gpu_instance) continue;
    const auto handle =
        get<nvml::GpuInstance>(nvml_->nvmlDeviceGetGpuInstanceById, device_, *instance.gpu_instance);
    const auto info = handle ? get<nvml::InstanceInfo>(nvml_->nvmlGpuInstanceGetInfo, *handle) : std::nullopt;
    if (!info) continue;
    instance.variant = variants[info->profile_id];
    instance.profile_id = info->profile_id;
    instance.start = info->placement.start;
    instance.size = info->placement.size;
  }
  gpu_.failed_calls = failed_before;
}

std::optional<uint64_t> GpuReader::read_clock_reasons() {
  gpu_.clock_reasons = get<Wide>(nvml_->nvmlDeviceGetCurrentClocksEventReasons, device_);
  if (!gpu_.clock_reasons)
    gpu_.clock_reasons = get<Wide>(nvml_->nvmlDeviceGetCurrentClocksThrottleReasons, device_);
  return gpu_.clock_reasons;
}

void GpuReader::read_memory_health() {
  GpuMemoryHealth& memory = gpu_.memory;
  memory.corrected =
      get<Wide>(nvml_->nvmlDeviceGetTotalEccErrors, device_, nvml::kCorrected, nvml::kVolatile);
  memory.uncorrected =
      get<Wide>(nvml_->nvmlDeviceGetTotalEccErrors, device_, nvml::kUncorrected, nvml::kVolatile);
  memory.retirement_pending = as_flag(get<unsigned>(nvml_->nvmlDeviceGetRetiredPagesPendingStatus, device_));
  unsigned corrected_rows = 0;
  unsigned uncorrected_rows = 0;
  unsigned pending = 0;
  unsigned failed = 0;
  if (call(nvml_->nvmlDeviceGetRemappedRows, device_, &corrected_rows, &uncorrected_rows, &pending,
           &failed) == kSuccess) {
    memory.remap_pending = pending != 0;
    memory.remap_failed = failed != 0;
  } else if (gpu_.mig_enabled == true) {  // in MIG mode that call fails, so read the fields as DCGM does
    memory.remap_pending = as_flag(read_field(nvml::kFieldRemapPending));
    memory.remap_failed = as_flag(read_field(nvml::kFieldRemapFailed));
  }
  nvml::SramErrors sram{.version = nvml::kSramErrorsVersion};
  if (call(nvml_->nvmlDeviceGetSramEccErrorStatus, device_, &sram) == kSuccess)
    memory.sram_threshold_exceeded = sram.past_threshold != 0;
  ignore_unsupported(nvml_->nvmlDeviceGetSramEccErrorStatus.name);
  if (const auto found = get<nvml::Unrepairable>(nvml_->nvmlDeviceGetUnrepairableMemoryFlag_v1, device_))
    memory.unrepairable = found->flag != 0;
  ignore_unsupported(nvml_->nvmlDeviceGetUnrepairableMemoryFlag_v1.name);
}

void GpuReader::read_links() {
  GpuLinks& links = gpu_.links;
  links.pcie_width = get<unsigned>(nvml_->nvmlDeviceGetCurrPcieLinkWidth, device_);
  links.pcie_max_width = get<unsigned>(nvml_->nvmlDeviceGetMaxPcieLinkWidth, device_);
  links.pcie_generation = get<unsigned>(nvml_->nvmlDeviceGetCurrPcieLinkGeneration, device_);
  links.pcie_max_generation = get<unsigned>(nvml_->nvmlDeviceGetMaxPcieLinkGeneration, device_);
  links.nvlinks_up = links.nvlinks_down = {};
  for (unsigned link = 0; link < nvml::kMaxNvLinks; ++link) {
    // A GPU that has none of the first 18 links has no NVLink at all.
    if (link == kLinksOfOlderGpus && links.nvlinks_up.empty() && links.nvlinks_down.empty()) break;
    unsigned up = 0;
    const nvml::Status status = call(nvml_->nvmlDeviceGetNvLinkState, device_, link, &up);
    if (status == nvml::kInvalidArgument) break;  // past the last link
    if (status == kSuccess) (up != 0 ? links.nvlinks_up : links.nvlinks_down).push_back(link);
  }
  ignore_unsupported(nvml_->nvmlDeviceGetNvLinkState.name);
}

void GpuReader::read_fabric() {
  GpuLinks& links = gpu_.links;
  nvml::FabricHealth health{.version = nvml::kFabricHealthVersion3};
  bool has_health = call(nvml_->nvmlDeviceGetGpuFabricInfoV, device_, &health) == kSuccess;
  if (has_health) {
    links.fabric_health = health.summary;
  } else {
    health = {.version = nvml::kFabricHealthVersion2};  // the same without the summary
    ignore_unsupported(nvml_->nvmlDeviceGetGpuFabricInfoV.name);
    has_health = call(nvml_->nvmlDeviceGetGpuFabricInfoV, device_, &health) == kSuccess;
  }
  ignore_unsupported(nvml_->nvmlDeviceGetGpuFabricInfoV.name);
  const std::optional<nvml::FabricInfo> fabric =
      has_health ? nvml::FabricInfo{.cluster = health.cluster,
                                    .status = health.status,
                                    .clique = health.clique,
                                    .state = health.state}
                 : get<nvml::FabricInfo>(nvml_->nvmlDeviceGetGpuFabricInfo, device_);
  if (!fabric) return;
  links.fabric_state = fabric->state;
  links.fabric_status = fabric->status;
  links.clique = clique_of(*fabric);
  if (has_health) links.fabric_health_mask = health.mask;
}

void GpuReader::read_license() {
  const auto license = get<nvml::LicensableFeatures>(nvml_->nvmlDeviceGetGridLicensableFeatures_v4, device_);
  if (!license || license->supported == 0 || license->count == 0) return;
  gpu_.licensed = std::ranges::any_of(
      license->features, [](const nvml::LicensableFeature& feature) { return feature.licensed != 0; });
}

nvml::Status GpuReader::add_processes(const ListFunction& function, nvml::Device device, const char* kind,
                                      std::vector<GpuProcess>& processes) {
  std::vector<nvml::ProcessInfo> entries;
  unsigned count = 64;
  nvml::Status status = nvml::kInsufficientSize;
  for (unsigned room = count; status == nvml::kInsufficientSize && room <= kMaxProcesses;
       room = 2 * std::max(room, count)) {
    // Allocate twice the entries that we tell NVML of: some 535 drivers write longer entries than their
    // header declares.
    entries.assign(size_t{2} * room, {});
    count = room;
    status = call(function, device, &count, entries.data());
  }
  if (status != kSuccess) return status;
  entries.resize(std::min<size_t>(count, entries.size()));
  for (const nvml::ProcessInfo& entry : entries) {
    const GpuProcess found{
        .pid = static_cast<int>(entry.pid & INT_MAX),
        .memory_bytes = entry.used_bytes != ULLONG_MAX ? std::optional(entry.used_bytes) : std::nullopt,
        .gpu_instance = instance_id(entry.gpu_instance),
        .compute_instance = instance_id(entry.compute_instance)};
    // A process that uses both compute and graphics is on two lists, with the same memory on each.
    auto known = std::ranges::find_if(processes, [&](const GpuProcess& other) {
      return other.pid == found.pid && other.gpu_instance == found.gpu_instance &&
             other.compute_instance == found.compute_instance;
    });
    if (known == processes.end()) known = processes.insert(known, found);
    known->memory_bytes = std::max(known->memory_bytes, found.memory_bytes);
    add_once(known->kinds, kind);
  }
  return kSuccess;
}

// Tries _v2 first, since its entries have the same layout on every driver, and those of _v3 do not.
nvml::Status GpuReader::add_processes_of_kind(const ListFunction& v2, const ListFunction& v3,
                                              nvml::Device device, const char* kind,
                                              std::vector<GpuProcess>& processes) {
  const nvml::Status status = add_processes(v2, device, kind, processes);
  const bool is_missing =
      status == nvml::kFunctionNotFound || status == nvml::kNotSupported || status == nvml::kDeprecated;
  return is_missing && v3.pointer != nullptr ? add_processes(v3, device, kind, processes) : status;
}

nvml::Status GpuReader::add_all_processes(nvml::Device device, std::vector<GpuProcess>& processes) {
  const auto add = [&](const ListFunction& v2, const ListFunction& v3, const char* kind) {
    return add_processes_of_kind(v2, v3, device, kind, processes);
  };
  const nvml::Status status = add(nvml_->nvmlDeviceGetComputeRunningProcesses_v2,
                                  nvml_->nvmlDeviceGetComputeRunningProcesses_v3, "compute");
  if (status != kSuccess) return status;
  add(nvml_->nvmlDeviceGetGraphicsRunningProcesses_v2, nvml_->nvmlDeviceGetGraphicsRunningProcesses_v3,
      "graphics");
  add(nvml_->nvmlDeviceGetMPSComputeRunningProcesses_v2, nvml_->nvmlDeviceGetMPSComputeRunningProcesses_v3,
      "mps");
  return kSuccess;
}

void GpuReader::read_processes() {
  std::vector<GpuProcess> processes;
  const size_t failures = gpu_.failed_calls.size();
  nvml::Status status = add_all_processes(device_, processes);
  // Without the MIG monitor capability, each instance must be queried separately.
  if (status != kSuccess && !mig_devices_.empty()) {
    gpu_.failed_calls.resize(failures);
    status = kSuccess;
    for (nvml::Device device : mig_devices_) status = std::max(status, add_all_processes(device, processes));
  }
  if (status == kSuccess) {
    gpu_.processes = std::move(processes);
  } else {
    gpu_.processes = Fact<std::vector<GpuProcess>>::unreadable(
        fmt::format("NVML gave no process list (error {})", status));
  }
}

void GpuReader::read_process_utilization() {
  std::vector<GpuProcess>* processes = gpu_.processes.if_known();
  if (processes == nullptr || processes->empty() || gpu_.mig_enabled == true) return;
  // The driver keeps a short history; the last two seconds hold at least one sample.
  const auto since = std::chrono::duration_cast<std::chrono::microseconds>(
      (std::chrono::system_clock::now() - std::chrono::seconds(2)).time_since_epoch());
  unsigned count = 1024;
  std::vector<nvml::ProcessSample> samples(count);
  const nvml::Status status = call(nvml_->nvmlDeviceGetProcessUtilization, device_, samples.data(), &count,
                                   static_cast<Wide>(since.count()));
  if (status != kSuccess && status != nvml::kNotFound) return;
  samples.resize(status == kSuccess ? std::min<size_t>(count, samples.size()) : 0);
  std::ranges::stable_sort(samples, {}, &nvml::ProcessSample::timestamp);
  for (GpuProcess& process : *processes) {
    process.utilization = 0;  // an idle process has no sample
    for (const nvml::ProcessSample& sample : samples) {
      if (std::cmp_equal(sample.pid, process.pid)) process.utilization = sample.sm;
    }
  }
}

}  // namespace gpunode
