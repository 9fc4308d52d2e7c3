#include "metrics/fields.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "base/path.h"
#include "knowledge/table.h"

namespace gpunode {
namespace {

constexpr uint64_t kHottest = 200;
constexpr uint64_t kBytesInMebibyte = uint64_t{1} << 20U;

FieldKind kind_of(std::string_view source) {
  if (source == "gpm") return FieldKind::profile;
  if (source.starts_with("nvlink_")) return FieldKind::nvlink_rate;
  if (source == "last_xid") return FieldKind::last_xid;
  if (source == "xid_count") return FieldKind::xid_count;
  if (source == "clock_events") return FieldKind::clock_events;
  if (source == "health") return FieldKind::health;
  return source == "peers" ? FieldKind::peers : FieldKind::direct;
}

std::optional<unsigned> number_in(std::string_view cell) {
  const std::optional<uint64_t> number = to_unsigned(cell);
  return number ? std::optional(static_cast<unsigned>(*number)) : std::nullopt;
}

std::vector<Field> read_fields() {
  std::vector<Field> fields;
  for (const Views& row : read_table("dcgm_fields.tsv")) {
    fields.push_back({.name = row[0],
                      .source = row[1],
                      .kind = kind_of(row[1]),
                      .argument = number_in(row[2]),
                      .nvml_field = number_in(row[3]),
                      .conversion = row[4],
                      .aliases = row[5],
                      .default_type = row[6],
                      .help = row[7]});
  }
  return fields;
}

}  // namespace

const std::vector<Field>& all_fields() {
  static const std::vector<Field> fields = read_fields();
  return fields;
}

const Field* find_field(std::string_view name) {
  const auto found = std::ranges::find_if(all_fields(), [&](const Field& field) {
    return field.name == name ||
           (contains(field.aliases, name) && std::ranges::count(words(field.aliases, ","), name) > 0);
  });
  return found != all_fields().end() ? &*found : nullptr;
}

std::string_view why_unsupplied(std::string_view name) {
  for (const Views& row : read_table("dcgm_unsupplied.tsv")) {
    if (matches_glob(row[0], name)) return row[1];
  }
  return {};
}

std::string convert(const Field& field, uint64_t reading) {
  if (reading == UINT64_MAX) return {};  // NVML's "not available"
  if (field.conversion == "milli") return convert(field, static_cast<double>(reading));
  if (field.conversion == "celsius" && reading > kHottest) return {};
  return std::to_string(field.conversion == "mebibytes" ? reading / kBytesInMebibyte : reading);
}

std::string convert(const Field& field, double reading) {
  if (!std::isfinite(reading)) return {};
  if (field.conversion == "bytes") return fmt::format("{:.0f}", reading * kBytesInMebibyte);
  if (field.conversion == "milli") reading /= 1000;
  if (field.conversion == "percent") reading /= 100;
  return fmt::format("{:f}", reading);
}

}  // namespace gpunode
