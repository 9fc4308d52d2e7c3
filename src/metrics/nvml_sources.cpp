#include "metrics/nvml_sources.h"

#include <algorithm>
#include <array>

#include "base/version.h"
#include "metrics/source_query.h"

namespace gpunode::sources {
namespace {

template <auto Member>
Value already_read(const SourceQuery& from) {
  return integer_value(from.gpu.*Member);
}

template <class Function, class... Arguments>
Value text_from(const SourceQuery& from, const Function& function, Arguments... arguments) {
  std::array<char, nvml::kTextSize> buffer{};
  if (from.reader.call(function, arguments..., buffer.data(), nvml::kTextSize - 1) != kSuccess) return {};
  return std::string(buffer.data());
}

template <auto Function>
Value text(const SourceQuery& from) {
  return text_from(from, from.nvml.*Function, from.device);
}

template <auto Function>
Value system_text(const SourceQuery& from) {
  return text_from(from, from.nvml.*Function);
}

template <unsigned Kind>
Value ecc_errors(const SourceQuery& from) {
  return integer_value(
      from.reader.get<Wide>(from.nvml.nvmlDeviceGetTotalEccErrors, from.device, Kind, from.argument));
}

std::optional<nvml::Memory2> read_memory(const SourceQuery& from) {
  nvml::Memory2 memory{.version = nvml::kMemoryVersion2};
  if (from.reader.call(from.nvml.nvmlDeviceGetMemoryInfo_v2, from.device, &memory) == kSuccess) return memory;
  const auto old = from.reader.get<nvml::Memory>(from.nvml.nvmlDeviceGetMemoryInfo, from.device);
  if (!old) return std::nullopt;
  return nvml::Memory2{.total = old->total, .reserved = UINT64_MAX, .free = old->free, .used = old->used};
}

Value memory(const SourceQuery& from) {
  const auto found = read_memory(from);
  return found ? pick(from, found->total, found->free, found->used, found->reserved) : Value();
}

Value memory_share(const SourceQuery& from) {
  const auto found = read_memory(from);
  if (!found || found->used + found->free == 0) return {};
  return static_cast<double>(found->used) / static_cast<double>(found->used + found->free);
}

Value bar1(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::Bar1Memory>(from.nvml.nvmlDeviceGetBAR1MemoryInfo, from.device);
  return found ? pick(from, found->total, found->free, found->used) : Value();
}

Value utilization(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::Utilization>(from.nvml.nvmlDeviceGetUtilizationRates, from.device);
  return found ? pick(from, found->gpu, found->memory) : Value();
}

Value pci_id(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::PciInfo>(from.nvml.nvmlDeviceGetPciInfo_v3, from.device);
  return found ? pick(from, found->device_id, found->subsystem_id) : Value();
}

Value remapped_rows(const SourceQuery& from) {
  unsigned corrected = 0;
  unsigned uncorrected = 0;
  unsigned pending = 0;
  const auto failed = from.reader.get<unsigned>(from.nvml.nvmlDeviceGetRemappedRows, from.device, &corrected,
                                                &uncorrected, &pending);
  return failed ? pick(from, corrected, uncorrected, pending, *failed) : Value();
}

Value license(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::LicensableFeatures>(
      from.nvml.nvmlDeviceGetGridLicensableFeatures_v4, from.device);
  if (!found) return {};
  return static_cast<uint64_t>(std::ranges::any_of(
      found->features, [](const nvml::LicensableFeature& one) { return one.licensed != 0; }));
}

// DCGM keeps the major number in the upper 16 bits.
Value capability(const SourceQuery& from) {
  const Version version(from.gpu.compute_capability);
  return version.known() ? Value(static_cast<uint64_t>(version.first() * 65536 + version.second())) : Value();
}

Value brand(const SourceQuery& from) {
  // In the order of nvmlBrandType_t.
  constexpr std::array kBrands = {"",
                                  "Quadro",
                                  "Tesla",
                                  "NVS",
                                  "Grid",
                                  "GeForce",
                                  "Titan",
                                  "NVIDIA Virtual Applications",
                                  "NVIDIA Virtual PC",
                                  "NVIDIA Virtual Compute Server",
                                  "NVIDIA RTX Virtual Workstation",
                                  "NVIDIA Cloud Gaming",
                                  "Quadro RTX",
                                  "NVIDIA RTX",
                                  "NVIDIA",
                                  "GeForce RTX",
                                  "Titan RTX"};
  const unsigned code = from.gpu.brand.value_or(0);
  return std::string(code < kBrands.size() ? kBrands.at(code) : "");
}

constexpr auto kSources = std::to_array<Source>({
    {"application_clock", number_by_kind<&Library::nvmlDeviceGetApplicationsClock>},
    {"bar1", bar1},
    {"brand", brand},
    {"bus_id", [](const SourceQuery& from) { return Value(nvml_bus_id(from.gpu.address)); }},
    {"capability", capability},
    {"clock", number_by_kind<&Library::nvmlDeviceGetClockInfo>},
    {"clock_reasons",
     [](const SourceQuery& from) { return integer_value(from.reader.read_clock_reasons()); }},
    {"compute_mode", number<&Library::nvmlDeviceGetComputeMode>},
    {"cuda_version",
     [](const SourceQuery& from) {
       return integer_value(from.reader.get<int>(from.nvml.nvmlSystemGetCudaDriverVersion_v2));
     }},
    {"decoder", one_of_two<&Library::nvmlDeviceGetDecoderUtilization>},
    {"default_power_limit", number<&Library::nvmlDeviceGetPowerManagementDefaultLimit>},
    {"driver_version", system_text<&Library::nvmlSystemGetDriverVersion>},
    {"ecc_corrected", ecc_errors<nvml::kCorrected>},
    {"ecc_mode", one_of_two<&Library::nvmlDeviceGetEccMode>},
    {"ecc_uncorrected", ecc_errors<nvml::kUncorrected>},
    {"encoder", one_of_two<&Library::nvmlDeviceGetEncoderUtilization>},
    {"energy", number<&Library::nvmlDeviceGetTotalEnergyConsumption, Wide>},
    {"enforced_power_limit", already_read<&Gpu::limit_milliwatts>},
    {"fan", number<&Library::nvmlDeviceGetFanSpeed>},
    {"field", [](const SourceQuery&) { return Value(); }},  // read only through its nvml_field
    {"gpu_count",
     [](const SourceQuery& from) {
       return integer_value(from.reader.get<unsigned>(from.nvml.nvmlDeviceGetCount_v2));
     }},
    {"index", [](const SourceQuery& from) { return Value(uint64_t{from.gpu.index}); }},
    {"inforom",
     [](const SourceQuery& from) {
       return text_from(from, from.nvml.nvmlDeviceGetInforomVersion, from.device, from.argument);
     }},
    {"inforom_image", text<&Library::nvmlDeviceGetInforomImageVersion>},
    {"license", license},
    {"max_clock", number_by_kind<&Library::nvmlDeviceGetMaxClockInfo>},
    {"memory", memory},
    {"memory_share", memory_share},
    {"mig_mode", already_read<&Gpu::mig_enabled>},
    {"mig_slots", number<&Library::nvmlDeviceGetMaxMigDeviceCount>},
    {"minor", already_read<&Gpu::minor_number>},
    {"name", [](const SourceQuery& from) { return Value(from.gpu.name); }},
    {"nvml_version", system_text<&Library::nvmlSystemGetNVMLVersion>},
    {"pci_id", pci_id},
    {"pcie_generation", number<&Library::nvmlDeviceGetCurrPcieLinkGeneration>},
    {"pcie_max_generation", number<&Library::nvmlDeviceGetMaxPcieLinkGeneration>},
    {"pcie_max_width", number<&Library::nvmlDeviceGetMaxPcieLinkWidth>},
    {"pcie_replays", number<&Library::nvmlDeviceGetPcieReplayCounter>},
    {"pcie_throughput", number_by_kind<&Library::nvmlDeviceGetPcieThroughput>},
    {"pcie_width", number<&Library::nvmlDeviceGetCurrPcieLinkWidth>},
    {"performance_state", number<&Library::nvmlDeviceGetPerformanceState>},
    {"persistence", number<&Library::nvmlDeviceGetPersistenceMode>},
    {"power", already_read<&Gpu::milliwatts>},
    {"power_limit", number<&Library::nvmlDeviceGetPowerManagementLimit>},
    {"power_limit_range", one_of_two<&Library::nvmlDeviceGetPowerManagementLimitConstraints>},
    {"remapped_rows", remapped_rows},
    {"retirement_pending", number<&Library::nvmlDeviceGetRetiredPagesPendingStatus>},
    {"serial", text<&Library::nvmlDeviceGetSerial>},
    {"temperature", already_read<&Gpu::celsius>},
    {"threshold", number_by_kind<&Library::nvmlDeviceGetTemperatureThreshold>},
    {"utilization", utilization},
    {"uuid", [](const SourceQuery& from) { return Value(from.gpu.uuid); }},
    {"vbios", text<&Library::nvmlDeviceGetVbiosVersion>},
    {"virtualization", number<&Library::nvmlDeviceGetVirtualizationMode>},
});

// Stores the value, and returns false if there was none.
bool keep(const Field& field, const Value& value, FieldValues& values) {
  std::string written;
  if (const auto* count = std::get_if<uint64_t>(&value)) written = convert(field, *count);
  if (const auto* real = std::get_if<double>(&value)) written = convert(field, *real);
  if (const auto* label = std::get_if<std::string>(&value)) written = *label;
  return !written.empty() && values.emplace(field.name, std::move(written)).second;
}

const Source* find_source(std::string_view name) {
  for (const std::span<const Source> table : {std::span<const Source>(kSources), server_sources()}) {
    if (const auto found = std::ranges::find(table, name, &Source::name); found != table.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace
}  // namespace gpunode::sources

namespace gpunode {

namespace {

// NVML renumbered these field ids in driver 580.82, so an older driver would return another field's value.
bool means_another_field(GpuReader& reader, unsigned id) {
  constexpr unsigned kFirstMoved = 251;
  constexpr unsigned kLastMoved = 273;
  if (id < kFirstMoved || id > kLastMoved) return false;
  std::array<char, nvml::kTextSize> version{};
  reader.call(reader.library().nvmlSystemGetDriverVersion, version.data(), nvml::kTextSize - 1);
  return Version(version.data()) < Version("580.82");
}

}  // namespace

bool is_nvml_source(std::string_view name) { return sources::find_source(name) != nullptr; }

FieldValues read_direct_fields(GpuReader& reader, nvml::Device device, const Fields& fields) {
  FieldValues values;
  Fields unanswered;
  std::vector<nvml::FieldValue> queries;
  for (const Field* field : fields) {
    const sources::Source* source = sources::find_source(field->source);
    if (source == nullptr) continue;
    const sources::SourceQuery source_query{reader, reader.library(), reader.gpu(), device,
                                            field->argument.value_or(0)};
    if (sources::keep(*field, source->read(source_query), values) || !field->nvml_field) continue;
    if (means_another_field(reader, *field->nvml_field)) continue;
    unanswered.push_back(field);
    queries.push_back({.id = *field->nvml_field});
  }
  read_field_values(reader, queries);
  for (size_t at = 0; at < queries.size(); ++at)
    sources::keep(*unanswered[at], sources::value_in(queries[at]), values);
  return values;
}

void read_field_values(GpuReader& reader, std::span<nvml::FieldValue> queries) {
  if (queries.empty()) return;
  const nvml::Status status = reader.call(reader.library().nvmlDeviceGetFieldValues, reader.device(),
                                          static_cast<int>(queries.size()), queries.data());
  if (status == nvml::kSuccess) return;
  for (nvml::FieldValue& query : queries) query.status = status;
}

}  // namespace gpunode
