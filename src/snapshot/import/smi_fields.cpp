#include "snapshot/import/smi_fields.h"

#include <algorithm>
#include <array>

#include "base/path.h"
#include "driver/nvml_api.h"
#include "host/host.h"
#include "knowledge/error_codes.h"

namespace gpunode {
namespace {

using SmiValue = std::string_view;

constexpr size_t kMaxItemsPerGpu = 4096;  // processes or MIG instances

// "33 C", "16x", "78.28 W". Nothing for "N/A".
std::optional<unsigned> smi_number(SmiValue value) {
  const std::optional<uint64_t> number = to_unsigned(value.substr(0, value.find_first_of(" .x")));
  return number && *number <= UINT32_MAX ? std::optional(static_cast<unsigned>(*number)) : std::nullopt;
}

std::optional<unsigned> smi_milliwatts(SmiValue value) {
  const std::optional<unsigned> watts = smi_number(value);
  const std::optional<unsigned> hundredths = smi_number(cut(value, ".").second);
  return watts ? std::optional(*watts * 1000 + hundredths.value_or(0) * 10) : std::nullopt;
}

std::optional<uint64_t> smi_bytes(SmiValue value) {
  const std::optional<unsigned> mebibytes = smi_number(value);
  return mebibytes ? std::optional(*mebibytes * kMebibyte) : std::nullopt;
}

// The index of the value in `names`, which are in the order of NVML's enum.
std::optional<unsigned> smi_choice(SmiValue value, std::string_view names) {
  const Views choices = split(names, '|');
  const auto found = std::ranges::find(choices, replace_all(replace_all(lower(value), "_", " "), "-", " "));
  return found != choices.end() && !value.empty()
             ? std::optional(static_cast<unsigned>(found - choices.begin()))
             : std::nullopt;
}

std::optional<bool> smi_flag(SmiValue value) {
  const std::optional<unsigned> place = smi_choice(value, "no|yes|disabled|enabled|not active|active");
  return place ? std::optional(*place % 2 == 1) : std::nullopt;
}

void add_count(std::optional<uint64_t>& sum, SmiValue value) {
  if (const std::optional<uint64_t> count = to_unsigned(value)) sum = sum.value_or(0) + *count;
}

template <uint64_t Bit>
void add_reason(Gpu& gpu, SmiValue value) {
  if (const std::optional<bool> active = smi_flag(value))
    gpu.clock_reasons = gpu.clock_reasons.value_or(0) | (*active ? Bit : 0);
}

template <class Item>
void add_item(Fact<std::vector<Item>>& list, Item item) {
  if (!list.known()) list = std::vector<Item>();
  if (list->size() < kMaxItemsPerGpu) list.if_known()->push_back(std::move(item));
}

template <class Item>
Item& last_item(Fact<std::vector<Item>>& list) {
  if (list->empty()) add_item(list, {});
  return list.if_known()->back();
}

void read_mig_mode(Gpu& gpu, SmiValue value) {
  gpu.mig_enabled = smi_flag(value);
  if (gpu.mig_enabled != true) gpu.mig_instances = Fact<std::vector<MigInstance>>::absent();
}

// Called for the key that follows the MIG instances. Only then is it known that there are none.
void end_mig_instances(Gpu& gpu, SmiValue /*value*/) {
  if (gpu.mig_enabled == true && !gpu.mig_instances.known()) gpu.mig_instances = std::vector<MigInstance>();
}

void read_process_type(Gpu& gpu, SmiValue value) {
  for (const auto& [letter, kind] :
       {std::pair("C", "compute"), std::pair("G", "graphics"), std::pair("M", "mps")}) {
    if (contains(value, letter)) add_once(last_item(gpu.processes).kinds, kind);
  }
}

void read_recovery_action(Gpu& gpu, SmiValue value) {
  gpu.recovery_action = smi_choice(
      value, "none|reset|reboot|drain p2p|drain and reset|recover imex domain|bus reset|system reboot");
  if (!gpu.recovery_action && value != "N/A")
    gpu.failed_calls.push_back({"gpu_recovery_action", nvml_error_in(value).value_or(nvml::kNotSupported)});
}

template <unsigned Action>
void ask_for_recovery(Gpu& gpu, SmiValue value) {
  if (smi_flag(value) == true && gpu.recovery_action.value_or(0) == 0) gpu.recovery_action = Action;
}

struct SmiField {
  std::string_view paths;  // wildcards, for the text's names and the XML's
  void (*read)(Gpu&, SmiValue);
};

// The first row that matches a path handles it.
constexpr auto kSmiFields = std::to_array<SmiField>({
    {"product_name", [](Gpu& g, SmiValue v) { g.name = v; }},
    {"product_brand", [](Gpu& g, SmiValue v) { g.brand = smi_choice(v, "unknown|quadro|tesla|nvs|grid|geforce|titan"); }},
    {"gpu_uuid uuid", [](Gpu& g, SmiValue v) { g.uuid = v.starts_with("GPU-") ? v : ""; }},
    {"serial_number serial", [](Gpu& g, SmiValue v) { g.serial = v.find_first_of("123456789") != SmiValue::npos ? v : ""; }},
    {"minor_number", [](Gpu& g, SmiValue v) { g.minor_number = smi_number(v); }},
    {"persistence_mode", [](Gpu& g, SmiValue v) { g.persistence = smi_flag(v); }},
    {"compute_mode", [](Gpu& g, SmiValue v) { g.compute_mode = smi_choice(v, "default|exclusive thread|prohibited|exclusive process"); }},
    {"gpu_virtualization_mode/virtualization_mode", [](Gpu& g, SmiValue v) { g.virtualization = smi_choice(v, "none|pass through|vgpu|host vgpu|host vsga"); }},
    {"*licensed_product/license_status", [](Gpu& g, SmiValue v) { if (contains(lower(v), "licensed")) g.licensed = v.starts_with("Licensed"); }},
    {"mig_mode/current*", read_mig_mode},
    {"mig_device/index mig_devices/*/index", [](Gpu& g, SmiValue v) { add_item(g.mig_instances, {.index = smi_number(v).value_or(0)}); }},
    {"mig_device/gpu_instance_id mig_devices/*/gpu_instance_id", [](Gpu& g, SmiValue v) { last_item(g.mig_instances).gpu_instance = smi_number(v); }},
    {"mig_device/compute_instance_id mig_devices/*/compute_instance_id", [](Gpu& g, SmiValue v) { last_item(g.mig_instances).compute_instance = smi_number(v); }},
    {"mig_device/*fb_memory_usage/used mig_devices/*/*fb_memory_usage/used", [](Gpu& g, SmiValue v) { last_item(g.mig_instances).used_bytes = smi_bytes(v); }},
    {"accounting_mode", end_mig_instances},
    {"gpu_recovery_action", read_recovery_action},
    {"gpu_reset_status/reset_required", ask_for_recovery<nvml::kRecoveryReset>},
    {"gpu_reset_status/drain_and_reset_recommended", ask_for_recovery<nvml::kRecoveryDrainAndReset>},
    {"pci/*/pcie_gen*/max pci/*/*/max_link_gen", [](Gpu& g, SmiValue v) { g.links.pcie_max_generation = smi_number(v); }},
    {"pci/*/pcie_gen*/current pci/*/*/current_link_gen", [](Gpu& g, SmiValue v) { g.links.pcie_generation = smi_number(v); }},
    {"pci/*/link_width*/max*", [](Gpu& g, SmiValue v) { g.links.pcie_max_width = smi_number(v); }},
    {"pci/*/link_width*/current*", [](Gpu& g, SmiValue v) { g.links.pcie_width = smi_number(v); }},
    {"clocks_*_reasons/*idle", add_reason<0x1>},
    {"clocks_*_reasons/*sw_power_cap", add_reason<0x4>},
    {"clocks_*_reasons/*hw_slowdown", add_reason<0x8>},
    {"clocks_*_reasons/*sw_thermal_slowdown", add_reason<nvml::kReasonSoftwareThermal>},
    {"clocks_*_reasons/*hw_thermal_slowdown clocks_*_reasons/*/hw_thermal_slowdown", add_reason<nvml::kReasonHardwareThermal>},
    {"clocks_*_reasons/*power_brake_slowdown clocks_*_reasons/*/*power_brake_slowdown", add_reason<nvml::kReasonPowerBrake>},
    {"fb_memory_usage/total", [](Gpu& g, SmiValue v) { g.total_bytes = smi_bytes(v); g.used_includes_reserved = true; g.shares_system_memory = v == "N/A"; }},
    {"fb_memory_usage/reserved", [](Gpu& g, SmiValue) { g.used_includes_reserved = false; }},
    {"fb_memory_usage/used", [](Gpu& g, SmiValue v) { g.used_bytes = smi_bytes(v); }},
    {"utilization/gpu*", [](Gpu& g, SmiValue v) { g.utilization = smi_number(v); }},
    {"ecc_errors/volatile/?ram_correctable ecc_errors/volatile/single_bit/total", [](Gpu& g, SmiValue v) { add_count(g.memory.corrected, v); }},
    {"ecc_errors/volatile/?ram_uncorrectable* ecc_errors/volatile/double_bit/total", [](Gpu& g, SmiValue v) { add_count(g.memory.uncorrected, v); }},
    {"ecc_errors/aggregate/sram_threshold_exceeded", [](Gpu& g, SmiValue v) { g.memory.sram_threshold_exceeded = smi_flag(v); }},
    {"ecc_errors/unrepairable_memory", [](Gpu& g, SmiValue v) { g.memory.unrepairable = smi_flag(v); }},
    {"ecc_errors/*_repair_pending", [](Gpu& g, SmiValue v) { if (g.memory.repair_pending != true) g.memory.repair_pending = smi_flag(v); }},
    {"retired_pages/pending*", [](Gpu& g, SmiValue v) { if (g.memory.retirement_pending != true) g.memory.retirement_pending = smi_flag(v); }},
    {"remapped_rows/*pending", [](Gpu& g, SmiValue v) { g.memory.remap_pending = smi_flag(v); }},
    {"remapped_rows/*failure*", [](Gpu& g, SmiValue v) { g.memory.remap_failed = smi_flag(v); }},
    {"temperature/gpu_current_temp temperature/gpu_temp", [](Gpu& g, SmiValue v) { g.celsius = smi_number(v); }},
    {"temperature/gpu_slowdown_temp temperature/gpu_temp_slow_threshold", [](Gpu& g, SmiValue v) { g.slowdown_celsius = smi_number(v); }},
    {"power_readings/power_draw gpu_power_readings/*power_draw", [](Gpu& g, SmiValue v) { if (!g.milliwatts) g.milliwatts = smi_milliwatts(v); }},
    {"power_readings/enforced_power_limit gpu_power_readings/current_power_limit gpu_power_readings/*/current_power_limit", [](Gpu& g, SmiValue v) { g.limit_milliwatts = smi_milliwatts(v); }},
    {"fabric/state", [](Gpu& g, SmiValue v) { g.links.fabric_state = smi_choice(v, "not supported|not started|in progress|completed"); }},
    {"fabric/status", [](Gpu& g, SmiValue v) { g.links.fabric_status = v == "Success" ? nvml::kSuccess : nvml_error_in(v); }},
    {"fabric/health/summary", [](Gpu& g, SmiValue v) { g.links.fabric_health = smi_choice(v, "not supported|healthy|unhealthy|limited capacity"); }},
    {"processes", [](Gpu& g, SmiValue v) { if (v.empty() || v == "None") g.processes = std::vector<GpuProcess>(); }},
    {"processes/process_id processes/*/pid", [](Gpu& g, SmiValue v) { add_item(g.processes, {.pid = static_cast<int>(smi_number(v).value_or(0) & INT32_MAX)}); }},
    {"processes/*/type", read_process_type},
    {"processes/*/used*memory", [](Gpu& g, SmiValue v) { last_item(g.processes).memory_bytes = smi_bytes(v); }},
});

bool matches_any(std::string_view patterns, std::string_view path) {
  while (!patterns.empty()) {
    const auto [pattern, rest] = cut(patterns, " ");
    if (path.starts_with(pattern.substr(0, pattern.find_first_of("*?"))) && matches_glob(pattern, path))
      return true;
    patterns = rest;
  }
  return false;
}

// Treats errors as GpuReader does: some are a fault of the whole GPU, and the others count only in fields
// that show its health.
void record_smi_error(std::string_view key, unsigned code, Gpu& gpu) {
  constexpr std::string_view kHealthKeys =
      "fan_speed performance_state clocks clocks_*_reasons fb_memory_usage utilization ecc_errors "
      "retired_pages "
      "remapped_rows temperature power_readings gpu_power_readings";
  const FailedCall failed{std::string(key), code};
  if (code == nvml::kGpuIsLost || code == nvml::kResetRequired || code == nvml::kInsufficientPower) {
    if (!gpu.fault) gpu.fault = DriverFault{.call = failed.call, .code = code};
  } else if (matches_any(kHealthKeys, key) && std::ranges::count(gpu.failed_calls, failed) == 0) {
    gpu.failed_calls.push_back(failed);
  }
}

}  // namespace

std::optional<unsigned> nvml_error_in(std::string_view words) {
  words = trim(words, " [].");
  if (words == "ERR!") return nvml::kUnknownError;
  for (const ErrorCode& error : all_error_codes()) {
    if (error.api != Api::nvml || words.empty() || error.message != words) continue;
    const auto code = static_cast<unsigned>(error.number);
    if (code != nvml::kNotSupported && code != nvml::kDeprecated) return code;
  }
  return std::nullopt;
}

void read_smi_field(std::string_view path, std::string_view value, Gpu& gpu) {
  const std::string_view key = cut(path, "/").first;
  // A process can have any name, even the text of an NVML error.
  const std::optional<unsigned> error = contains(key, "processes") ? std::nullopt : nvml_error_in(value);
  if (error) record_smi_error(key, *error, gpu);
  const auto* field =
      std::ranges::find_if(kSmiFields, [&](const SmiField& one) { return matches_any(one.paths, path); });
  if (field != kSmiFields.end() && (!error || path == "fabric/status")) field->read(gpu, value);
}

Strings missing_smi_parts(const Strings& keys) {
  constexpr std::array kParts = {
      std::pair("pci", "PCIe link"),           std::pair("clocks_*_reasons", "clock events"),
      std::pair("ecc_errors", "ECC errors"),   std::pair("retired_pages remapped_rows", "retired memory"),
      std::pair("temperature", "temperature"), std::pair("processes", "end of the record")};
  Strings missing;
  for (const auto& part : kParts) {
    if (std::ranges::none_of(keys, [&](const std::string& key) { return matches_any(part.first, key); }))
      missing.emplace_back(part.second);
  }
  return missing;
}

}  // namespace gpunode
