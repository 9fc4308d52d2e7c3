#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpunode {

// Where a field's value comes from.
enum class FieldKind : uint8_t {
  direct,       // one reading from NVML
  profile,      // from two GPM samples
  nvlink_rate,  // from two readings of a counter
  // The exporter computes these, and gives them extra labels.
  last_xid,
  xid_count,
  clock_events,
  health,
  peers,
};

// One row of data/dcgm_fields.tsv.
struct Field {
  std::string_view name, source;
  FieldKind kind = FieldKind::direct;
  std::optional<unsigned> argument, nvml_field;
  std::string_view conversion, aliases, default_type, help;

  [[nodiscard]] bool is_text() const { return conversion == "text"; }
  [[nodiscard]] bool is_from_nvml() const { return kind <= FieldKind::nvlink_rate; }
  // For any other field, a MIG instance has its GPU's value.
  [[nodiscard]] bool differs_by_instance() const {
    return kind == FieldKind::profile || source.starts_with("memory");
  }
};
using Fields = std::vector<const Field*>;

const std::vector<Field>& all_fields();
// Looks a field up by its name or an alias.
const Field* find_field(std::string_view name);
// Why gpunode does not supply this DCGM field; "" for any other name.
std::string_view why_unsupplied(std::string_view name);

// Converts a reading to DCGM's unit and notation. Returns "" if it is unavailable or implausible.
std::string convert(const Field& field, uint64_t reading);
std::string convert(const Field& field, double reading);

}  // namespace gpunode
