#include <algorithm>
#include <bit>
#include <climits>

#include "base/format.h"
#include "metrics/nvml_sources.h"
#include "metrics/source_query.h"

namespace gpunode::sources {
namespace {

template <class Answer, class Function>
std::optional<Answer> versioned(const SourceQuery& from, const Function& function, unsigned version) {
  Answer answer{.version = version};
  return from.reader.call(function, from.device, &answer) == kSuccess ? std::optional(answer) : std::nullopt;
}

template <unsigned Kind, unsigned Period>
Value ecc_errors_in(const SourceQuery& from) {
  return integer_value(from.reader.get<Wide>(from.nvml.nvmlDeviceGetMemoryErrorCounter, from.device, Kind,
                                             Period, from.argument));
}

Value spare_rows(const SourceQuery& from) {
  const auto banks =
      from.reader.get<nvml::SpareRows>(from.nvml.nvmlDeviceGetRowRemapperHistogram, from.device);
  return banks ? pick(from, banks->all, banks->high, banks->partial, banks->low, banks->none) : Value();
}

Value sram_threshold(const SourceQuery& from) {
  const auto found =
      versioned<nvml::SramErrors>(from, from.nvml.nvmlDeviceGetSramEccErrorStatus, nvml::kSramErrorsVersion);
  return found ? pick(from, found->past_threshold) : Value();
}

Value unrepairable(const SourceQuery& from) {
  const auto found =
      from.reader.get<nvml::Unrepairable>(from.nvml.nvmlDeviceGetUnrepairableMemoryFlag_v1, from.device);
  return found ? pick(from, found->flag) : Value();
}

Value inforom_valid(const SourceQuery& from) {
  const nvml::Status status = from.reader.call(from.nvml.nvmlDeviceValidateInforom, from.device);
  return status == kSuccess || status == nvml::kCorruptedInforom ? pick(from, status == kSuccess) : Value();
}

Value temperature_margin(const SourceQuery& from) {
  const auto found =
      versioned<nvml::Margin>(from, from.nvml.nvmlDeviceGetMarginTemperature, nvml::kMarginVersion);
  return found ? Value(std::to_string(found->celsius)) : Value();
}

template <unsigned Kind>
Value link_errors(const SourceQuery& from) {
  return integer_value(
      from.reader.get<Wide>(from.nvml.nvmlDeviceGetNvLinkErrorCounter, from.device, from.argument, Kind));
}

// Sums a per-link counter over the NVLinks that have it.
Value link_sum(const SourceQuery& from) {
  std::vector<nvml::FieldValue> links;
  links.reserve(nvml::kMaxNvLinks);
  for (unsigned link = 0; link < nvml::kMaxNvLinks; ++link)
    links.push_back({.id = from.argument, .scope = link});
  read_field_values(from.reader, links);
  std::optional<uint64_t> sum;
  for (const nvml::FieldValue& link : links) {
    const Value value = value_in(link);
    if (const auto* count = std::get_if<uint64_t>(&value)) sum = sum.value_or(0) + *count;
  }
  return integer_value(sum);
}

// NVML's own figure for all links together.
Value all_links(const SourceQuery& from) {
  std::array<nvml::FieldValue, 1> query = {{{.id = from.argument, .scope = UINT_MAX}}};
  read_field_values(from.reader, query);
  return value_in(query[0]);
}

// NVML packs the ratio as a mantissa in bits 8 to 11, and a negative exponent in bits 0 to 7.
Value bit_error_ratio(const SourceQuery& from) {
  const Value raw = all_links(from);
  const auto* bits = std::get_if<uint64_t>(&raw);
  if (bits == nullptr) return {};
  return fmt::format("{}e-{}", *bits >> 8U & 0xfU, *bits & 0xffU);
}

// The clique and the cluster are meaningless until the GPU has joined the fabric.
std::optional<nvml::FabricInfo> joined_fabric(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::FabricInfo>(from.nvml.nvmlDeviceGetGpuFabricInfo, from.device);
  return found && found->state == nvml::kFabricCompleted ? found : std::nullopt;
}

Value fabric_clique(const SourceQuery& from) {
  const auto found = joined_fabric(from);
  return found ? pick(from, found->clique) : Value();
}

Value fabric_cluster(const SourceQuery& from) {
  const auto found = joined_fabric(from);
  if (!found) return {};
  std::string uuid;
  for (const unsigned char byte : found->cluster) uuid += fmt::format("{:02x}", byte);
  for (const size_t dash : {8U, 13U, 18U, 23U}) uuid.insert(dash, "-");
  return uuid;
}

// DCGM numbers the states as NVML does, and adds one for a registration that completed with an error.
Value fabric_status(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::FabricInfo>(from.nvml.nvmlDeviceGetGpuFabricInfo, from.device);
  if (!found) return {};
  const bool failed = found->state == nvml::kFabricCompleted && found->status != kSuccess;
  return pick(from, found->state + (failed ? 1 : 0));
}

Value fabric_health(const SourceQuery& from) {
  const auto& function = from.nvml.nvmlDeviceGetGpuFabricInfoV;
  const auto found = versioned<nvml::FabricHealth>(
      from, function, from.argument == 0 ? nvml::kFabricHealthVersion2 : nvml::kFabricHealthVersion3);
  return found ? pick(from, found->mask, found->summary) : Value();
}

std::optional<nvml::Platform> read_platform(const SourceQuery& from) {
  return versioned<nvml::Platform>(from, from.nvml.nvmlDeviceGetPlatformInfo, nvml::kPlatformVersion);
}

// Outside a rack, the slot and the tray are 0xff, which becomes "not available".
Value platform(const SourceQuery& from) {
  const auto found = read_platform(from);
  if (!found) return {};
  const auto or_none = [](unsigned char place) { return place == UCHAR_MAX ? UINT64_MAX : place; };
  return pick(from, or_none(found->slot), or_none(found->tray), found->host, found->peer_type, found->module);
}

Value platform_guid(const SourceQuery& from) {
  const auto found = read_platform(from);
  return found ? fmt::format("{:#018x}", std::bit_cast<std::array<uint64_t, 2>>(found->guid)[0]) : Value();
}

Value chassis_serial(const SourceQuery& from) {
  const auto found = read_platform(from);
  if (!found || found->chassis_serial[0] == UCHAR_MAX) return {};
  return std::string(found->chassis_serial.begin(), std::ranges::find(found->chassis_serial, 0));
}

// One 64-bit word of a 256-bit mask, as a signed number, as DCGM exports it.
template <class Function, class... Scope>
Value affinity(const SourceQuery& from, const Function& function, Scope... scope) {
  std::array<unsigned long, 4> set{};
  if (from.reader.call(function, from.device, unsigned{set.size()}, set.data(), scope...) != kSuccess)
    return {};
  return std::to_string(static_cast<int64_t>(set.at(from.argument)));
}

Value confidential_mode(const SourceQuery& from) {
  const auto found = from.reader.get<nvml::ConfidentialState>(from.nvml.nvmlSystemGetConfComputeState);
  return found ? pick(from, found->feature) : Value();
}

Value gpm_support(const SourceQuery& from) {
  const auto found =
      versioned<nvml::GpmSupport>(from, from.nvml.nvmlGpmQueryDeviceSupport, nvml::kGpmSupportVersion);
  return found ? pick(from, found->supported) : Value();
}

constexpr auto kServerSources = std::to_array<Source>({
    {"all_links", all_links},
    {"auto_boost", one_of_two<&Library::nvmlDeviceGetAutoBoostedClocksEnabled>},
    {"bit_error_ratio", bit_error_ratio},
    {"chassis_serial", chassis_serial},
    {"confidential_mode", confidential_mode},
    {"cpu_affinity",
     [](const SourceQuery& from) { return affinity(from, from.nvml.nvmlDeviceGetCpuAffinity); }},
    {"ecc_corrected_ever_in", ecc_errors_in<nvml::kCorrected, nvml::kAggregate>},
    {"ecc_corrected_in", ecc_errors_in<nvml::kCorrected, nvml::kVolatile>},
    {"ecc_uncorrected_ever_in", ecc_errors_in<nvml::kUncorrected, nvml::kAggregate>},
    {"ecc_uncorrected_in", ecc_errors_in<nvml::kUncorrected, nvml::kVolatile>},
    {"fabric_clique", fabric_clique},
    {"fabric_cluster", fabric_cluster},
    {"fabric_health", fabric_health},
    {"fabric_status", fabric_status},
    {"gpm_support", gpm_support},
    {"inforom_checksum", number<&Library::nvmlDeviceGetInforomConfigurationChecksum>},
    {"inforom_valid", inforom_valid},
    {"link_data_errors", link_errors<nvml::kLinkDataErrors>},
    {"link_flit_errors", link_errors<nvml::kLinkFlitErrors>},
    {"link_recoveries", link_errors<nvml::kLinkRecoveries>},
    {"link_replays", link_errors<nvml::kLinkReplays>},
    {"link_sum", link_sum},
    {"numa_affinity",
     [](const SourceQuery& from) {
       return affinity(from, from.nvml.nvmlDeviceGetMemoryAffinity, nvml::kAffinityOfNode);
     }},
    {"platform", platform},
    {"platform_guid", platform_guid},
    {"spare_rows", spare_rows},
    {"sram_threshold", sram_threshold},
    {"temperature_margin", temperature_margin},
    {"unrepairable", unrepairable},
});

}  // namespace

std::span<const Source> server_sources() { return kServerSources; }

Value value_in(const nvml::FieldValue& field) {
  if (field.status != kSuccess) return {};
  // Driver 545 gives this integer field the type double.
  switch (field.id == nvml::kFieldMemoryTemperature ? nvml::kTypeUnsigned : field.type) {
    case nvml::kTypeDouble:
      return std::bit_cast<double>(field.value);
    case nvml::kTypeUnsigned:
      return uint64_t{static_cast<uint32_t>(field.value)};
    case nvml::kTypeUnsignedShort:
      return uint64_t{static_cast<uint16_t>(field.value)};
    case nvml::kTypeSigned:
      return static_cast<double>(static_cast<int32_t>(field.value));
    case nvml::kTypeSignedWide:
      return static_cast<double>(static_cast<int64_t>(field.value));
    default:
      return uint64_t{field.value};
  }
}

}  // namespace gpunode::sources
